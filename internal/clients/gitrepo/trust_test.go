package gitrepo

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// keyring names the keys of one program as source-controller expects.
func keyring(program string, keys ...string) Keyring {
	suffix := map[string]string{"ssh-keygen": "sshpub", "gpg": "asc"}[program]
	data := map[string]string{}
	for i, key := range keys {
		data[fmt.Sprint(i, ".", suffix)] = key
	}
	return NewKeyring(data)
}

func TestNothingIsSignedOnTopOfAnUntrustedCommit(t *testing.T) {
	makers := map[string]func(*server, string) (config.Commit, string){"ssh-keygen": sshKey, "gpg": openPGPKey}
	for program, makeKey := range makers {
		t.Run(program, func(t *testing.T) {
			s := newServer(t)
			options, public := makeKey(s, filepath.Join(t.TempDir(), "key"))
			author, err := NewAuthor(options)
			check(t, err)
			guarded := author.GuardedBy(keyring(program, public))
			s.commit("README.md")
			r, unsigned := s.fetch()
			push := func(author Author, head *Snapshot, file string) (*Snapshot, error) {
				c := change(Edits{file: {}})
				c.Author = author
				return r.Push(t.Context(), head, c)
			}
			refused := func(when string, err error) {
				t.Helper()
				if _, untrusted := errors.AsType[*UntrustedHead](err); !untrusted {
					t.Fatalf("%s: got %v, want an untrusted head", when, err)
				}
			}

			_, err = push(guarded, unsigned, "a")
			refused("on an unsigned commit", err)
			_, err = r.Offer(t.Context(), Offer{Base: unsigned, Branch: "offer", Author: guarded, Edits: Edits{"a": {}}})
			refused("for a pull request", err)

			signed, err := push(author, unsigned, "a")
			check(t, err)
			_, err = push(guarded.GuardedBy(keyring(program, "other")), signed, "b")
			refused("on a commit that a second source rejects", err)
			signed, err = push(guarded, signed, "b")
			check(t, err)

			theirs, err := push(Author{}.GuardedBy(Keyring{}), signed, "theirs")
			check(t, err)
			_, err = push(guarded, signed, "c")
			refused("after the head has moved", err)
			s.expect("rev-parse main", theirs.Commit())
		})
	}
}

func TestACommitThatGitSignedIsTrusted(t *testing.T) {
	s := newServer(t)
	file := filepath.Join(t.TempDir(), "key")
	_, public := sshKey(s, file)
	run(t, "ssh-keygen", "-p", "-P", "right", "-N", "", "-f", file)
	s.git("-c", "gpg.format=ssh", "-c", "user.signingKey="+file, "commit", "--allow-empty", "-S", "-m", "Reviewed")
	_, head := s.fetch()
	if !keyring("ssh-keygen", public).TrustsHead(head) {
		t.Error("the commit must be trusted")
	}
	if keyring("gpg", public).TrustsHead(head) {
		t.Error("source-controller reads an SSH key only from an entry that ends in .sshpub")
	}
}
