package facts

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// HostKeys are the keys by which the cluster will know the SSH host.
type HostKeys struct {
	// Address is host:port.
	Address string
	Keys    []ssh.PublicKey
	// Scanned says that they are only what the host showed when asked.
	Scanned bool
}

// KnownHosts writes the keys as a known_hosts file.
func (h HostKeys) KnownHosts() []byte {
	var lines []byte
	for _, key := range h.Keys {
		lines = append(lines, knownhosts.Line([]string{h.Address}, key)+"\n"...)
	}
	return lines
}

// hostKeys takes the keys that the host publishes over HTTPS, else those in the user's known_hosts, else a scan.
func (f *Facts) hostKeys(ctx context.Context, address string) (HostKeys, error) {
	h := HostKeys{Address: address}
	for _, line := range f.Repo.PublishedHostKeys {
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			h.Keys = append(h.Keys, key)
		}
	}
	if home, err := os.UserHomeDir(); err == nil && h.Keys == nil {
		if known, err := knownhosts.New(filepath.Join(home, ".ssh", "known_hosts")); err == nil {
			h.Keys = known.HostKeys(address)
		}
	}
	algorithms := f.Config.HostKeyAlgos
	h.Keys = slices.DeleteFunc(h.Keys, func(key ssh.PublicKey) bool {
		return len(algorithms) > 0 && !slices.ContainsFunc(algorithms, func(a string) bool {
			return a == key.Type() || key.Type() == ssh.KeyAlgoRSA && strings.HasPrefix(a, "rsa-sha2-")
		})
	})
	if len(h.Keys) > 0 {
		return h, nil
	}
	key, err := gitrepo.ScanHostKey(ctx, address, algorithms)
	if err != nil {
		return h, err
	}
	return HostKeys{Address: address, Keys: []ssh.PublicKey{key}, Scanned: true}, nil
}
