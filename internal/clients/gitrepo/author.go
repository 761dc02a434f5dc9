package gitrepo

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/bootstrap"
	"github.com/fluxcd/pkg/git/signature"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// notInName has the characters that would break a commit's header.
const notInName = "<>\r\n"

// Author writes and signs commits as the user asked.
type Author struct {
	config config.Commit
	signer signature.Signer
	guards []Keyring
}

// NewAuthor loads the signing key, if one is specified, so that a wrong passphrase is known before any write.
func NewAuthor(c config.Commit) (Author, error) {
	if strings.ContainsAny(c.AuthorName+c.AuthorEmail, notInName) {
		return Author{}, config.Errorf("an author's name and address cannot contain <, > or a line break")
	}
	signer, keyEmail, err := loadSigner(c)
	if err != nil {
		return Author{}, config.Errorf("loading the signing key %s: %w", cmp.Or(c.GPGKeyRing, c.SSHSigningKeyFile), err)
	}
	c.AuthorEmail = cmp.Or(c.AuthorEmail, keyEmail)
	return Author{config: c, signer: signer}, nil
}

// loadSigner also returns the email address in the key, if it has one.
func loadSigner(c config.Commit) (signer signature.Signer, email string, err error) {
	switch {
	case c.GPGKeyRing != "":
		ring, err := bootstrap.LoadEntityListFromPath(c.GPGKeyRing)
		if err != nil {
			return nil, "", err
		}
		entity, err := bootstrap.SelectOpenPGPSigningEntity(ring, c.GPGPassphrase.Reveal(), c.GPGKeyID)
		if err != nil {
			return nil, "", err
		}
		identity := entity.PrimaryIdentity()
		if identity != nil && !strings.ContainsAny(identity.UserId.Email, notInName) {
			email = identity.UserId.Email
		}
		signer, err = signature.NewOpenPGPSigner(entity)
		return signer, email, err
	case c.SSHSigningKeyFile != "":
		pem, err := os.ReadFile(c.SSHSigningKeyFile)
		if err != nil {
			return nil, "", err
		}
		signer, err = signature.NewSSHSigner(pem, []byte(c.SSHSigningPassword))
		return signer, "", err
	}
	return nil, "", nil
}

// Email returns the address in commits. It may be empty.
func (a Author) Email() string { return a.config.AuthorEmail }

// Name returns the name of the author.
func (a Author) Name() string { return a.draft("").Author.Name }

// Signs reports whether commits are signed.
func (a Author) Signs() bool { return a.signer != nil }

// Message returns a commit's whole text. The user's subject replaces fluxstrap's, and the body stays.
func (a Author) Message(subject, body string) string {
	text := cmp.Or(a.config.Message, subject)
	for _, paragraph := range []string{body, a.config.Appendix} {
		if paragraph != "" {
			text += "\n\n" + paragraph
		}
	}
	return text + "\n"
}

func (a Author) draft(message string) *object.Commit {
	who := object.Signature{Name: cmp.Or(a.config.AuthorName, "Flux"), Email: a.config.AuthorEmail, When: time.Now()}
	return &object.Commit{Author: who, Committer: who, Message: message}
}

func (a Author) sign(commit *object.Commit) error {
	if !a.Signs() {
		return nil
	}
	payload, err := signedPart(commit)
	if err != nil {
		return err
	}
	signed, err := a.signer.Sign(bytes.NewReader(payload))
	if err != nil {
		return fmt.Errorf("signing the commit: %w", err)
	}
	commit.PGPSignature = string(signed)
	return nil
}
