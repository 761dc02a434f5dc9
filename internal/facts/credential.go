package facts

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// ErrUntested marks a credential that could not be tried from here.
var ErrUntested = errors.New("not tested")

// Credential is the Git Secret, and whether what it holds opens the repository.
type Credential struct {
	// Secret's value is nil if there is none.
	Secret Fact[*corev1.Secret]
	// Key is the Secret's SSH key, if it holds one that parses.
	Key ssh.Signer
	// Test is the host's answer to the Secret's key or token.
	Test error
	// Expires is when the Secret's token does; zero for never, or not known.
	Expires time.Time
	// HostKeys are read only for an SSH URL.
	HostKeys Fact[HostKeys]
}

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

// Credential reads the named Secret, and tries it on the URL that the cluster is to fetch from.
func (f *Facts) Credential(ctx context.Context, name, gitURL string) Credential {
	c := Credential{Test: ErrUntested}
	var data map[string][]byte
	if f.Kube != nil && name != "" {
		if c.Secret = fact(cluster.Get[corev1.Secret](ctx, f.Kube, f.Install.Namespace, name)); c.Secret.Value != nil {
			data = c.Secret.Value.Data
		}
	}
	identity, password := data[sourcesecret.PrivateKeySecretKey], data[sourcesecret.PasswordSecretKey]
	token := cmp.Or(secret.Value(data[sourcesecret.BearerTokenKey]), secret.Value(password))
	var locked *ssh.PassphraseMissingError
	var err error
	if c.Key, err = ssh.ParsePrivateKey(identity); errors.As(err, &locked) {
		c.Key, _ = ssh.ParsePrivateKeyWithPassphrase(identity, password)
	}

	switch {
	case f.Git == nil:
	case strings.HasPrefix(gitURL, "ssh://"):
		c.HostKeys = fact(f.hostKeys(ctx, gitrepo.SSHAddress(gitURL)))
		if c.Key != nil {
			c.Test = gitrepo.TrySSH(ctx, gitURL, c.Key, data[sourcesecret.KnownHostsSecretKey])
		}
	case token != "":
		repo := f.Target.Repo
		if c.Test = gitrepo.Open(forge.GitHTTP(f.HTTP, repo.Host, token), repo.HTTPS(), f.Progress).CanRead(ctx); c.Test == nil {
			info, _ := forge.New(f.HTTP, repo, token).Repository(ctx) // only for the date
			c.Expires = info.Expires
		}
	}
	return c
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

// Assume has Lookup answer as it will once the plan has written the object.
func (f *Facts) Assume(ref scan.Ref, data map[string]string) { f.assumed[ref] = data }

// Lookup reads a Secret or ConfigMap that a build or a source refers to.
func (f *Facts) Lookup(ctx context.Context, ref scan.Ref) (data map[string]string, found bool, err error) {
	if data, planned := f.assumed[ref]; planned {
		return data, true, nil
	}
	if f.Kube == nil {
		return nil, false, f.Cluster.Err
	}
	if ref.Kind == "ConfigMap" {
		configMap, err := cluster.Get[corev1.ConfigMap](ctx, f.Kube, ref.Namespace, ref.Name)
		if configMap == nil {
			return nil, false, err
		}
		return configMap.Data, true, nil
	}
	s, err := cluster.Get[corev1.Secret](ctx, f.Kube, ref.Namespace, ref.Name)
	if s == nil {
		return nil, false, err
	}
	data = map[string]string{}
	for key, value := range s.Data {
		data[key] = string(value)
	}
	return data, true, nil
}

// Accepts reports whether a source would accept our commits: it checks no signatures, or it trusts ours.
func (f *Facts) Accepts(ctx context.Context, source *sourcev1.GitRepository) bool {
	if source.Spec.Verification == nil {
		return true
	}
	keys, _, _ := f.Lookup(ctx, scan.Ref{Kind: "Secret", Namespace: source.Namespace, Name: source.Spec.Verification.SecretRef.Name})
	return f.Author.TrustedBy(slices.Collect(maps.Values(keys))...)
}
