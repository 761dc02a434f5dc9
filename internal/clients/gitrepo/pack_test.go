package gitrepo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// similarFiles commits files that Git stores as deltas of each other, with their parts in another order.
func similarFiles(s *server) map[string]string {
	random := rand.NewChaCha8([32]byte{})
	text := make([]byte, 300_000)
	_, _ = random.Read(text)
	files := map[string]string{}
	for i := range 12 {
		cut := rand.New(random).IntN(len(text))
		text = bytes.Join([][]byte{text[cut:], text[:cut]}, []byte("new"))
		name := fmt.Sprint("file-", i)
		files[name] = string(text)
		s.write(name, files[name])
	}
	s.commit()
	return files
}

// pack returns the pack that Git makes of the last commit.
func (s *server) pack(options ...string) []byte {
	s.t.Helper()
	args := append([]string{"-C", s.dir, "pack-objects", "--stdout", "--revs", "-q"}, options...)
	cmd := exec.CommandContext(s.t.Context(), "git", args...)
	cmd.Stdin = strings.NewReader("HEAD\n")
	pack, err := cmd.Output()
	check(s.t, err)
	return pack
}

func TestBothKindsOfDeltaAreResolved(t *testing.T) {
	s := newServer(t)
	files, head := similarFiles(s), plumbing.NewHash(s.git("rev-parse", "HEAD"))
	reused := newStore() // it has all objects when the second pack arrives
	for _, options := range [][]string{{"--delta-base-offset"}, nil} {
		pack := s.pack(options...)
		if len(pack) > 2*len(files["file-0"]) {
			t.Fatalf("the pack has %d bytes, so Git made no deltas", len(pack))
		}
		for _, into := range []storer.Storer{newStore(), reused} {
			check(t, unpack(bytes.NewReader(pack), into))
			snapshot, err := load(into, "main", head)
			check(t, err)
			for name, content := range files {
				if string(snapshot.Content(name)) != content {
					t.Errorf("with the options %q, %s has another content", options, name)
				}
			}
		}
	}
}

func TestADamagedPackAddsNothing(t *testing.T) {
	s := newServer(t)
	s.commit("a", "b/c")
	pack, head := s.pack(), plumbing.NewHash(s.git("rev-parse", "HEAD"))
	for i := range pack {
		changed := bytes.Clone(pack)
		changed[i] ^= 0x55
		for _, damaged := range [][]byte{pack[:i], changed} {
			store := newStore()
			if err := unpack(bytes.NewReader(damaged), store); err == nil || store.HasEncodedObject(head) == nil {
				t.Fatalf("damage at byte %d: got the error %v, or the commit was kept", i, err)
			}
		}
	}
}

func TestAPackPastALimitIsRefusedFromItsHeaders(t *testing.T) {
	const start = "PACK\x00\x00\x00\x02"
	for want, headers := range map[string]string{
		"more than 1000000 files": start + "\x00\x0f\x42\x41",
		"more than 4 GiB":         start + "\x00\x00\x00\x01" + "\xb1\x80\x80\x80\x80\x01", // a blob of 4 GiB and 1 byte
		"larger than 128 MiB":     start + "\x00\x00\x00\x01" + "\xa0\x80\x80\x80\x10",     // a tree of 512 MiB
	} {
		err := unpack(strings.NewReader(headers), newStore())
		if !errors.Is(err, flux.ErrLimit) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFoldersThatRepeatEachOtherAreRefused(t *testing.T) {
	b := builder{store: newStore()}
	hash, err := b.put(blob("a"))
	check(t, err)
	for _, mode := range []filemode.FileMode{filemode.Regular, filemode.Dir, filemode.Dir} {
		tree := &object.Tree{}
		for i := range 1000 {
			tree.Entries = append(tree.Entries, object.TreeEntry{Name: fmt.Sprint(1000 + i), Mode: mode, Hash: hash})
		}
		hash, err = b.put(tree)
		check(t, err)
	}
	commit, err := b.put(&object.Commit{TreeHash: hash})
	check(t, err)
	if _, err := load(b.store, "main", commit); !errors.Is(err, flux.ErrLimit) {
		t.Errorf("got %v", err)
	}
}

func TestASmallFetchNeedsNoTemporaryFolder(t *testing.T) {
	s := newServer(t)
	s.commit("a")
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	if _, head := s.fetch(); string(head.Content("a")) != "a" {
		t.Errorf("got %q", head.Content("a"))
	}
}

func TestALargeFetchLeavesNoFileBehind(t *testing.T) {
	folder, spool := t.TempDir(), newSpool()
	add := func(content string) (*spooled, error) {
		return spool.add(plumbing.BlobObject, int64(len(content)), func(w io.Writer) error {
			_, err := io.WriteString(w, content)
			return err
		})
	}
	t.Setenv("TMPDIR", folder)
	large := strings.Repeat("b", maxInMemory)
	objects := map[string]*spooled{}
	for _, content := range []string{"a", "dropped", large, "dropped", "c"} {
		object, err := add(content)
		if objects[content] = object; err == nil && content == "dropped" {
			delete(objects, content)
			err = spool.dropLast(object)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for content, object := range objects {
		if got, err := io.ReadAll(object.section()); err != nil || string(got) != content {
			t.Errorf("got %.10q for %.10q (error: %v)", got, content, err)
		}
	}
	if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
		t.Errorf("found %v in the temporary folder while the objects are in use (error: %v)", left, err)
	}

	t.Setenv("TMPDIR", filepath.Join(folder, "missing"))
	spool = newSpool()
	if _, err := add(large + "b"); !errors.Is(err, ErrTemporaryFile) {
		t.Errorf("with no temporary folder: got %v", err)
	}
}

func TestAFileThatIsTooLargeIsNotRead(t *testing.T) {
	large := &spooled{kind: plumbing.BlobObject, size: flux.MaxFileSize + 1}
	head := Snapshot{store: newStore(), entries: map[string]object.TreeEntry{"dump.yaml": {Mode: filemode.Regular}}}
	_, err := head.store.SetEncodedObject(large)
	check(t, err)
	if _, err := head.Read("dump.yaml"); !errors.Is(err, flux.ErrLimit) {
		t.Errorf("got %v", err)
	}
}
