package githost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
)

// ErrNoBranch is returned for a branch that does not exist, as in an empty repository.
var ErrNoBranch = errors.New("no such branch")

// Change is the content of a commit.
type Change struct {
	Message string
	// Files are written, by path, after the files and folders in Delete are removed.
	Files  map[string]string
	Delete []string
	// Symlinks are written after the files. Each path maps to the target of its link.
	Symlinks map[string]string
}

// Commit is an entry of a branch's log.
type Commit struct {
	SHA, Message            string
	AuthorName, AuthorEmail string
	// Signature is the armored PGP or SSH signature, if any.
	Signature string
}

// Commit adds a commit to a branch and returns its SHA. A new branch starts from the default branch.
// It writes into Gitea's repository directly, so protection and archiving do not stop it.
func (r *Repo) Commit(ctx context.Context, branch string, change Change) (string, error) {
	for {
		parent, err := r.parentFor(ctx, branch)
		if err != nil {
			return "", err
		}
		out, err := r.git(ctx, change.importStream(branch, parent), "fast-import", "--quiet")
		if err == nil {
			return out, nil
		}
		// Git refuses to lose a push that came in between; build on that one.
		if now, _ := r.parentFor(ctx, branch); now == parent || ctx.Err() != nil {
			return "", fmt.Errorf("commit to %s: %w", branch, err)
		}
	}
}

// parentFor returns the commit that the next one on branch follows, or "" in an empty repository.
func (r *Repo) parentFor(ctx context.Context, branch string) (string, error) {
	head, err := r.Head(ctx, branch)
	if errors.Is(err, ErrNoBranch) {
		if branch, err = r.DefaultBranch(ctx); err == nil {
			head, err = r.Head(ctx, branch)
		}
	}
	if errors.Is(err, ErrNoBranch) {
		return "", nil
	}
	return head, err
}

// importStream returns the commit as input for git fast-import, which then prints its SHA.
func (c Change) importStream(branch, parent string) string {
	var stream strings.Builder
	message := cmp.Or(c.Message, "Change files")
	fmt.Fprintf(&stream, "commit refs/heads/%s\nmark :1\ncommitter Someone Else <someone@%s> %d +0000\ndata %d\n%s\n",
		branch, loopback.Domain, time.Now().Unix(), len(message), message)
	if parent != "" {
		fmt.Fprintf(&stream, "from %s\n", parent)
	}
	for _, path := range c.Delete {
		fmt.Fprintf(&stream, "D %s\n", strings.TrimSuffix(path, "/"))
	}
	for path, content := range c.Files {
		fmt.Fprintf(&stream, "M 100644 inline %s\ndata %d\n%s\n", path, len(content), content)
	}
	for path, target := range c.Symlinks {
		fmt.Fprintf(&stream, "M 120000 inline %s\ndata %d\n%s\n", path, len(target), target)
	}
	return stream.String() + "\nget-mark :1\n"
}

// ForcePush moves a branch to a commit, even if the branch loses commits that way.
func (r *Repo) ForcePush(ctx context.Context, branch, sha string) error {
	_, err := r.git(ctx, "", "update-ref", "refs/heads/"+branch, sha)
	return err
}

// Tag puts a lightweight tag on the head of a branch.
func (r *Repo) Tag(ctx context.Context, tag, branch string) error {
	_, err := r.git(ctx, "", "tag", tag, "refs/heads/"+branch)
	return err
}

// Branches returns the names of all branches, sorted.
func (r *Repo) Branches(ctx context.Context) ([]string, error) {
	out, err := r.git(ctx, "", "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
	return strings.Fields(out), err
}

// DefaultBranch returns the default branch, which does not exist yet in an empty repository.
// If the first push went to another branch, that one becomes the default.
func (r *Repo) DefaultBranch(ctx context.Context) (string, error) {
	head, err := r.git(ctx, "", "symbolic-ref", "HEAD")
	if err != nil {
		return "", err
	}
	branch := strings.TrimPrefix(head, "refs/heads/")
	branches, err := r.Branches(ctx)
	if err != nil || len(branches) == 0 || slices.Contains(branches, branch) {
		return branch, err
	}
	return branches[0], r.setDefaultBranch(ctx, branches[0])
}

func (r *Repo) setDefaultBranch(ctx context.Context, branch string) error {
	_, err := r.git(ctx, "", "symbolic-ref", "HEAD", "refs/heads/"+branch)
	return err
}

// Head returns the SHA of a branch's newest commit.
func (r *Repo) Head(ctx context.Context, branch string) (string, error) {
	head, err := r.head(ctx, branch)
	if err != nil {
		return "", err
	}
	return head.Hash.String(), nil
}

// Log returns a branch's commits, newest first.
func (r *Repo) Log(ctx context.Context, branch string) ([]Commit, error) {
	head, err := r.head(ctx, branch)
	if err != nil {
		return nil, err
	}
	var log []Commit
	err = object.NewCommitPreorderIter(head, nil, nil).ForEach(func(c *object.Commit) error {
		log = append(log, Commit{SHA: c.Hash.String(), Message: c.Message, AuthorName: c.Author.Name, AuthorEmail: c.Author.Email, Signature: c.PGPSignature})
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the log of %s: %w", branch, err)
	}
	return log, nil
}

// Files returns the content of all files on a branch, by path.
func (r *Repo) Files(ctx context.Context, branch string) (map[string]string, error) {
	head, err := r.head(ctx, branch)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	tree, err := head.Files()
	if err == nil {
		err = tree.ForEach(func(file *object.File) (err error) {
			files[file.Name], err = file.Contents()
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the files of %s: %w", branch, err)
	}
	return files, nil
}

func (r *Repo) head(ctx context.Context, branch string) (*object.Commit, error) {
	heads, err := r.heads(ctx)
	if err != nil {
		return nil, err
	}
	if sha, found := heads[branch]; found {
		return r.commitObject(sha)
	}
	return nil, fmt.Errorf("%w: %s in %s", ErrNoBranch, branch, r.FullName())
}

func (r *Repo) commitObject(sha plumbing.Hash) (*object.Commit, error) {
	store, err := git.PlainOpen(r.dir())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", r.FullName(), err)
	}
	commit, err := store.CommitObject(sha)
	if err != nil {
		return nil, fmt.Errorf("read commit %s: %w", sha, err)
	}
	return commit, nil
}

// git runs git in the bare repository, without the user's settings.
func (r *Repo) git(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = []string{
		"GIT_DIR=" + r.dir(), "GIT_CONFIG_NOSYSTEM=1", "HOME=" + r.host.gitea.dir, "PATH=" + os.Getenv("PATH"),
	}
	cmd.Stdin = strings.NewReader(stdin)
	out, err := process.Output(cmd)
	return strings.TrimSpace(string(out)), err
}
