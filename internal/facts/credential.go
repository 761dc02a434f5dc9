package facts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"github.com/fluxcd/pkg/runtime/secrets"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

var (
	// ErrUntested marks a credential that could not be tried from here.
	ErrUntested = errors.New("not tested")
	// ErrOtherHost marks a token or an App's key that is meant for another host than the target's.
	ErrOtherHost = errors.New("the stored one is for another host")
)

// Credential is the Git Secret, and whether what it holds opens the repository.
type Credential struct {
	// Secret's value is nil if there is none.
	Secret Fact[*corev1.Secret]
	// Key is the Secret's SSH key, if it holds one that parses.
	Key ssh.Signer
	// Test is the host's answer to the Secret's key, token or App.
	Test error
	// Expires is when the Secret's token does; zero for never, or not known.
	Expires time.Time
	// HostKeys are read only for an SSH URL.
	HostKeys Fact[HostKeys]
}

// Rejected reports whether the host is known to turn the credential away.
func (c Credential) Rejected() bool {
	refusals := []error{forge.ErrBadToken, forge.ErrNotInstalled, forge.ErrBadAppKey, ErrOtherHost}
	return gitrepo.Denied(c.Test) || slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(c.Test, refusal) })
}

// PendingName names the Secret in which a key waits for a person to register it.
func PendingName(secretName string) string { return secretName + "-pending" }

func (f *Facts) readSecret(ctx context.Context, name string) Credential {
	c := Credential{Test: ErrUntested}
	if f.Kube == nil || name == "" {
		return c
	}
	if c.Secret = fact(cluster.Get[corev1.Secret](ctx, f.Kube, f.Install.Namespace, name)); c.Secret.Value == nil {
		return c
	}
	identity := c.Secret.Value.Data[sourcesecret.PrivateKeySecretKey]
	var locked *ssh.PassphraseMissingError
	var err error
	if c.Key, err = ssh.ParsePrivateKey(identity); errors.As(err, &locked) {
		c.Key, _ = ssh.ParsePrivateKeyWithPassphrase(identity, c.Secret.Value.Data[sourcesecret.PasswordSecretKey])
	}
	return c
}

// Credential reads the named Secret, and tries it on the URL that the cluster is to fetch from. With no URL it tries nothing.
func (f *Facts) Credential(ctx context.Context, name, gitURL string) Credential {
	c := f.readSecret(ctx, name)
	data := cmp.Or(c.Secret.Value, &corev1.Secret{}).Data
	token := cmp.Or(secret.Value(data[sourcesecret.BearerTokenKey]), secret.Value(data[sourcesecret.PasswordSecretKey]))
	switch {
	case f.Git == nil || gitURL == "":
	case strings.HasPrefix(gitURL, "ssh://"):
		c.HostKeys = fact(f.hostKeys(ctx, gitrepo.SSHAddress(gitURL)))
		if c.Key != nil {
			c.Test = gitrepo.TrySSH(ctx, gitURL, c.Key, data[sourcesecret.KnownHostsSecretKey])
		}
	case f.Target.Repo.OverSSH(): // nobody has named the HTTPS host as one to trust
	case name != "" && name == f.Install.SecretName() && f.movesHost():
		c.Test = ErrOtherHost
	case data[secrets.KeyGitHubAppID] != nil && f.Config.Provider.IsGitHub():
		c.Test = f.tryApp(ctx, data)
	case token != "":
		c.Expires, c.Test = f.tryToken(ctx, string(data[sourcesecret.UsernameSecretKey]), token)
	}
	return c
}

// Trial is Facts.Credential, with its context bound.
type Trial func(name, gitURL string) Credential

// TryAhead starts on the credential that the cluster fetches with now, which is the likeliest
// to be asked for. Its test takes many round trips, and the caller can work meanwhile.
func (f *Facts) TryAhead(ctx context.Context) Trial {
	try := func(name, gitURL string) Credential { return f.Credential(ctx, name, gitURL) }
	if !f.Install.FromGit() || !f.Target.Is(f.Install.Source.Spec.URL) || f.Repo.Head.Err != nil {
		return try
	}
	liveName, liveURL := f.Install.SecretName(), f.Install.Source.Spec.URL
	ahead, cancel := context.WithCancel(ctx)
	live := sync.OnceValue(func() Credential {
		defer cancel()
		return f.Credential(ahead, liveName, liveURL)
	})
	go live()
	return func(name, gitURL string) Credential {
		if name == liveName && gitURL == liveURL {
			return live()
		}
		cancel()
		live()
		return try(name, gitURL)
	}
}

// movesHost reports whether the cluster fetches over HTTPS from another host than the target's, which must not see its credential.
func (f *Facts) movesHost() bool {
	present, err := config.ParseURL(f.Install.Source.Spec.URL)
	return err == nil && !present.OverSSH() && present.Host != f.Target.Repo.Host
}

func (f *Facts) tryToken(ctx context.Context, user string, token secret.Value) (expires time.Time, err error) {
	if err := f.git(user, forge.Fixed(token)).CanRead(ctx); err != nil || f.Forge == nil {
		return expires, err
	}
	info, _ := f.api(f.Target.Repo, forge.Fixed(token)).Repository(ctx) // only for the date
	return info.Expires, nil
}

func (f *Facts) tryApp(ctx context.Context, data map[string][]byte) error {
	app := forge.App{Key: secret.Value(data[secrets.KeyGitHubAppPrivateKey])}
	app.ID, _ = strconv.ParseInt(string(data[secrets.KeyGitHubAppID]), 10, 64)                         // no App has the ID zero
	app.InstallationID, _ = strconv.ParseInt(string(data[secrets.KeyGitHubAppInstallationID]), 10, 64) // the Secret may name the owner instead
	installation, err := app.Install(ctx, f.HTTP, f.Target.Repo)
	if err != nil {
		return err
	}
	if installation.APIURL != "" && data[secrets.KeyGitHubAppBaseURL] == nil { // Flux would ask github.com
		return ErrOtherHost
	}
	return f.git("", installation.Token).CanRead(ctx)
}

// ClusterToken is the token that was given for the cluster alone, and what it may do.
type ClusterToken struct {
	forge.Token
	Read    error
	Pushes  bool
	Expires time.Time
}

// ClusterUsername returns the name to store beside a token. The default is the flux CLI's; GitHub ignores it.
func ClusterUsername(cfg *config.Config) string {
	return cmp.Or(cfg.ClusterUsername, cfg.Username, "git")
}

func (f *Facts) tryClusterToken(ctx context.Context) {
	t, user := &f.Repo.ClusterToken, ClusterUsername(f.Config)
	if t.Value == "" {
		return
	}
	if t.Expires, t.Read = f.tryToken(ctx, user, t.Value); t.Read == nil {
		t.Pushes = f.git(user, forge.Fixed(t.Value)).CanPush(ctx) == nil
	}
}
