package gitrepo

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/git/signature"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Keyring is the public keys with which a source verifies commits. The zero Keyring trusts nobody.
type Keyring struct {
	openPGP, ssh []string
	isUnknown    bool
}

// UnknownKeyring stands for keys that only another cluster has. It rejects only a commit with no signature.
func UnknownKeyring() Keyring { return Keyring{isUnknown: true} }

// NewKeyring takes the keys from the data of Secrets. Like source-controller 1.9, it knows an SSH key by its name.
func NewKeyring(secrets ...map[string]string) (k Keyring) {
	for _, data := range secrets {
		for name, key := range data {
			if strings.HasSuffix(name, ".sshpub") {
				k.ssh = append(k.ssh, key)
			} else {
				k.openPGP = append(k.openPGP, key)
			}
		}
	}
	return k
}

func (k Keyring) verifies(signed string, payload []byte) bool {
	if k.isUnknown {
		return signed != ""
	}
	verify, keys := signature.VerifyPGPSignature, k.openPGP
	if signature.IsSSHSignature(signed) {
		verify, keys = signature.VerifySSHSignature, k.ssh
	}
	_, err := verify(signed, payload, keys...)
	return err == nil
}

// TrustsAuthor reports whether Flux would accept the author's commits.
func (k Keyring) TrustsAuthor(a Author) bool {
	const payload = "fluxstrap"
	if !a.Signs() {
		return false
	}
	signed, err := a.signer.Sign(strings.NewReader(payload))
	return err == nil && k.verifies(string(signed), []byte(payload))
}

// TrustsHead reports whether Flux would accept the snapshot's commit. A branch with no commit has nothing to reject.
func (k Keyring) TrustsHead(head *Snapshot) bool {
	if head.commit.IsZero() {
		return true
	}
	commit, err := object.GetCommit(head.store, head.commit)
	if err != nil {
		return false
	}
	payload, err := signedPart(commit)
	return err == nil && k.verifies(commit.PGPSignature, payload)
}

// signedPart returns the bytes of a commit that its signature covers.
func signedPart(commit *object.Commit) ([]byte, error) {
	unsigned := &plumbing.MemoryObject{}
	if err := commit.EncodeWithoutSignature(unsigned); err != nil {
		return nil, err
	}
	reader, err := unsigned.Reader()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

// UntrustedHead is the error for a commit that Flux would reject. Flux verifies only the last commit of a branch,
// so a signed commit on top of this one would make Flux apply its changes too.
type UntrustedHead struct{ Branch, Commit string }

func (u *UntrustedHead) Error() string {
	return fmt.Sprintf("commit %.7s on branch %s is not signed with a key that Flux trusts", u.Commit, u.Branch)
}

// GuardedBy returns an author that signs only on top of a commit that each of the keyrings trusts.
func (a Author) GuardedBy(keyrings ...Keyring) Author {
	a.guards = slices.Concat(a.guards, keyrings)
	return a
}

// Guards returns the keyrings that GuardedBy has added.
func (a Author) Guards() []Keyring { return a.guards }

// CheckParent returns an *UntrustedHead if the author must not commit on top of the snapshot.
func (a Author) CheckParent(parent *Snapshot) error {
	rejects := func(k Keyring) bool { return !k.TrustsHead(parent) }
	if a.Signs() && slices.ContainsFunc(a.guards, rejects) {
		return &UntrustedHead{Branch: parent.Branch, Commit: parent.Commit()}
	}
	return nil
}
