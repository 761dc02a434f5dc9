package githost

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// mergesOnly runs Gitea's post-receive hook for Gitea's own merges, which it records there.
const mergesOnly = "#!/bin/sh\n[ -z \"$GITEA_PUSH_TRIGGER\" ] || exec \"$0.d/gitea\"\n"

// trimHooks spares a push two starts of Gitea. Only pre-receive decides on
// it; the others feed Gitea's database, which announce does when there is a need.
func (r *Repo) trimHooks() error {
	hooks := filepath.Join(r.dir(), "hooks")
	if err := os.Remove(filepath.Join(hooks, "update")); err != nil {
		return fmt.Errorf("remove a hook: %w", err)
	}
	if err := os.WriteFile(filepath.Join(hooks, "post-receive"), []byte(mergesOnly), 0o700); err != nil {
		return fmt.Errorf("replace a hook: %w", err)
	}
	return nil
}

// postReceive is what Gitea's hook sends to the server.
type postReceive struct {
	OldCommitIDs, NewCommitIDs, RefFullNames []string
	UserID                                   int64
	UserName                                 string
}

func (p *postReceive) add(branch string, from, to plumbing.Hash) {
	if from != to {
		p.OldCommitIDs, p.NewCommitIDs = append(p.OldCommitIDs, from.String()), append(p.NewCommitIDs, to.String())
		p.RefFullNames = append(p.RefFullNames, "refs/heads/"+branch)
	}
}

// announce tells Gitea how the branches have moved since it was last told. Its API and its pull requests go by that.
func (r *Repo) announce(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx) // a client that goes must not leave Gitea half told
	r.announcing.Lock()
	defer r.announcing.Unlock()
	r.followed.Store(true)
	heads, err := r.heads(ctx)
	if err != nil || maps.Equal(heads, r.announced) {
		return err
	}
	// The first branch that Gitea hears of becomes its default.
	first, err := r.DefaultBranch(ctx)
	if err != nil {
		return err
	}
	moves := postReceive{UserID: 1, UserName: giteaAdmin}
	moves.add(first, r.announced[first], heads[first])
	all := slices.AppendSeq(slices.Collect(maps.Keys(heads)), maps.Keys(r.announced))
	slices.Sort(all)
	for _, branch := range slices.Compact(all) {
		if branch != first {
			moves.add(branch, r.announced[branch], heads[branch])
		}
	}
	if err := r.host.gitea.tell(ctx, "hook/post-receive/"+r.FullName(), moves); err != nil {
		return err
	}
	wasEmpty := len(r.announced) == 0
	if r.announced = heads; !wasEmpty && !slices.Contains(moves.NewCommitIDs, plumbing.ZeroHash.String()) {
		return nil
	}
	// Gitea leaves it to a queue to note that a repository is no longer empty,
	// and to close a deleted branch's pull requests.
	return r.host.gitea.tell(ctx, "manager/flush-queues", struct{ Timeout time.Duration }{time.Minute})
}

// tell calls the API that Gitea keeps for its own hooks and commands.
func (g *Gitea) tell(ctx context.Context, path string, body any) error {
	status, answer, err := g.post(ctx, "/api/internal/"+path, body)
	// When all else is done, a push to the default branch queues a search for a licence, and fails if one is queued.
	if err == nil && status != http.StatusOK && !strings.Contains(answer, "already in queue") {
		err = fmt.Errorf("%s in Gitea: %d %s", path, status, answer)
	}
	return err
}

func (r *Repo) heads(ctx context.Context) (map[string]plumbing.Hash, error) {
	refs, err := r.git(ctx, "", "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
	heads := map[string]plumbing.Hash{}
	for line := range strings.Lines(refs) {
		branch, sha, _ := strings.Cut(strings.TrimSpace(line), " ")
		heads[branch] = plumbing.NewHash(sha)
	}
	return heads, err
}
