package observe

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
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
	if home, err := os.UserHomeDir(); err == nil && h.Keys == nil {
		if known, err := knownhosts.New(filepath.Join(home, ".ssh", "known_hosts")); err == nil {
			h.Keys = known.HostKeys(address)
		}
	}
	algorithms := o.cfg.HostKeyAlgos
	h.Keys = slices.DeleteFunc(h.Keys, func(key ssh.PublicKey) bool {
		return len(algorithms) > 0 && !slices.ContainsFunc(algorithms, func(a string) bool {
			return a == key.Type() || key.Type() == ssh.KeyAlgoRSA && strings.HasPrefix(a, "rsa-sha2-")
		})
	})
	if len(h.Keys) > 0 {
		return h, nil
	}
	key, err := gitrepo.ScanHostKey(ctx, o.Clients.HostRetry, address, algorithms)
	if err != nil {
		return h, err
	}
	return state.HostKeys{Address: address, Keys: []ssh.PublicKey{key}, Scanned: true}, nil
}
