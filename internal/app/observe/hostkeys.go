package observe

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// hostKeys takes the keys that the host publishes over HTTPS, else those in the user's known_hosts, else a scan.
func (o *Observer) hostKeys(ctx context.Context, address string) (state.HostKeys, error) {
	h := state.HostKeys{Address: address}
	for _, line := range o.State.Repo.PublishedHostKeys {
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			h.Keys = append(h.Keys, key)
		}
	}
	if h.Keys == nil {
		h.Keys = o.knownHostKeys(ctx, address)
	}
	h.Keys = slices.DeleteFunc(h.Keys, o.unwantedHostKey)
	if len(h.Keys) > 0 {
		return h, nil
	}
	key, err := gitrepo.ScanHostKey(ctx, o.Clients.HostRetry, address, o.cfg.HostKeyAlgos)
	if err != nil {
		return h, err
	}
	return state.HostKeys{Address: address, Keys: []ssh.PublicKey{withoutCertificate(key)}, Scanned: true}, nil
}

func (o *Observer) unwantedHostKey(key ssh.PublicKey) bool {
	wanted := o.cfg.HostKeyAlgos
	return len(wanted) > 0 && !slices.ContainsFunc(algorithmsOf(key), func(a string) bool {
		return slices.Contains(wanted, a)
	})
}

func algorithmsOf(key ssh.PublicKey) []string {
	if key.Type() == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	}
	return []string{key.Type()}
}

// withoutCertificate returns the plain key, which is what a line of the cluster's known_hosts can match.
func withoutCertificate(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

// knownHostKeys returns the host's keys that the user's known_hosts accepts, directly or through a host CA.
// It leaves out a key that the host no longer has: source-controller picks among the known types at random.
// If the host proves none, it returns all that are listed, so that the connection reports the mismatch.
func (o *Observer) knownHostKeys(ctx context.Context, address string) []ssh.PublicKey {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil
	}
	known, err := knownhosts.NewDB(filepath.Join(home, ".ssh", "known_hosts"))
	if err != nil {
		return nil
	}
	var listed, proven []ssh.PublicKey
	var scans [][]string
	for _, key := range known.HostKeys(address) {
		if key.Cert {
			scans = append(scans, certificateAlgorithms)
		} else {
			listed, scans = append(listed, key.PublicKey), append(scans, algorithmsOf(key))
		}
	}
	if len(scans) == 1 && len(listed) == 1 {
		return listed
	}
	slices.SortStableFunc(scans, slices.Compare)
	for _, algorithms := range slices.CompactFunc(scans, slices.Equal) {
		shown, err := gitrepo.ScanHostKey(ctx, o.Clients.HostRetry, address, algorithms)
		if errors.Is(err, gitrepo.ErrHostKey) { // the host has no key of this type
			continue
		}
		if err != nil {
			return listed
		}
		key := withoutCertificate(shown)
		repeated := slices.ContainsFunc(proven, func(k ssh.PublicKey) bool { return k.Type() == key.Type() })
		if !repeated && known.HostKeyCallback()(address, &net.TCPAddr{}, shown) == nil {
			proven = append(proven, key)
		}
	}
	if proven == nil {
		return listed
	}
	return proven
}

var certificateAlgorithms = []string{
	ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
	ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
}
