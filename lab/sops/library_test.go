// Package sops_test compares internal/sops with the SOPS library that kustomize-controller uses.
package sops_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"filippo.io/age"

	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// A request with Recipients encrypts, with one key group for each. Any other decrypts.
type request struct {
	Content    []byte
	From, To   sops.Format
	Recipients []string
	Settings   settings
}

// settings has some fields of the library's Metadata.
type settings struct {
	ShamirThreshold                                int
	EncryptedSuffix, UnencryptedSuffix             string
	EncryptedRegex, UnencryptedRegex               string
	EncryptedCommentRegex, UnencryptedCommentRegex string
}

type library func(request) ([]byte, error)

func startLibrary(t *testing.T, ageKeys string) library {
	t.Helper()
	cache, err := tools.UserCache(os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	program, err := cache.SOPSLibrary(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program)
	cmd.Env = []string{"HOME=" + t.TempDir(), "SOPS_AGE_KEY=" + ageKeys}
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context stops it
	requests, answers := json.NewEncoder(stdin), json.NewDecoder(stdout)
	return func(r request) ([]byte, error) {
		var answer struct {
			Content []byte
			Error   string
		}
		if err := errors.Join(requests.Encode(r), answers.Decode(&answer)); err != nil {
			t.Fatal(err)
		}
		if answer.Error != "" {
			return nil, errors.New(answer.Error)
		}
		return answer.Content, nil
	}
}

// goSlice matches a value of an INI file that starts with a bracket, with or without quotes.
var goSlice = regexp.MustCompile("= [\"`]*\\[")

func TestDecryptionGivesTheBytesOfTheLibrary(t *testing.T) {
	var recipients []string
	var ageKeys string
	for i := range 4 {
		identity, err := age.GenerateX25519Identity()
		if err != nil {
			t.Fatal(err)
		}
		recipients = append(recipients, identity.Recipient().String())
		if i > 0 { // nobody has the first key
			ageKeys += identity.String() + "\n"
		}
	}
	call, keys := startLibrary(t, ageKeys), sops.AgeKeys([]byte(ageKeys))

	seeds, decrypted, refused := 1500, 0, 0
	if os.Getenv("LAB_LONG") != "" {
		seeds = 30_000
	}
	for seed := range seeds {
		w := &writer{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
		from := pick(w, sops.YAML, sops.YAML, sops.YAML, sops.JSON, sops.Dotenv, sops.INI, sops.Binary)
		to := pick(w, from, from, from, from, pick(w, sops.YAML, sops.JSON, sops.Dotenv, sops.INI, sops.Binary))
		encrypted, err := call(w.encryption(from, recipients))
		if err != nil {
			continue // SOPS does not accept every random file
		}
		encrypted = w.editedByHand(encrypted)

		want, wantErr := call(request{Content: encrypted, From: from, To: to})
		got, err := sops.Decrypt(encrypted, from, to, keys)
		if to == sops.INI && from != to && err != nil && goSlice.Match(want) {
			continue // the one difference: we refuse a nested value, which the library prints as a Go slice
		}
		if (err == nil) != (wantErr == nil) || !bytes.Equal(got.Content, want) {
			t.Fatalf("seed %d, %s to %s:\n%s\ngot (error: %v)\n%s\nwant (error: %v)\n%s",
				seed, from, to, encrypted, err, got.Content, wantErr, want)
		}
		if err == nil {
			decrypted++
		} else {
			refused++
		}
	}
	t.Logf("of %d files, both decrypted %d and both refused %d", seeds, decrypted, refused)
	if decrypted < seeds/2 || refused < seeds/20 {
		t.Error("too few files were compared")
	}
}

func (w *writer) encryption(format sops.Format, recipients []string) request {
	usual := settings{UnencryptedSuffix: "_unencrypted"}
	r := request{Content: w.file(format), From: format, To: format, Recipients: recipients[1:2]}
	r.Settings = pick(w, usual, usual, usual,
		settings{EncryptedSuffix: "_secret"}, settings{EncryptedRegex: "^(data|z)"}, settings{UnencryptedRegex: "^a"},
		settings{EncryptedCommentRegex: "sops:mark"}, settings{UnencryptedCommentRegex: "sops:mark"})
	if w.IntN(8) == 0 {
		r.Recipients = recipients[w.IntN(2) : 3+w.IntN(2)]
		r.Settings.ShamirThreshold = 2 + w.IntN(len(r.Recipients)-1)
	}
	return r
}

// editedByHand sometimes renames a key, or adds a value that is not encrypted.
func (w *writer) editedByHand(encrypted []byte) []byte {
	switch w.IntN(12) {
	case 0:
		return bytes.Replace(encrypted, []byte(".crt"), []byte(".key"), 1)
	case 1:
		return bytes.Replace(encrypted, []byte("\nsops:\n"), []byte("\n# added\nadded: plain\nsops:\n"), 1)
	}
	return encrypted
}
