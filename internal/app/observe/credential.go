package observe

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"github.com/fluxcd/pkg/runtime/secrets"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func (o *Observer) readSecret(ctx context.Context, name string) state.Credential {
	c := state.Credential{Test: state.ErrUntested}
	if o.Clients.Kube == nil || name == "" {
		return c
	}
	c.Secret = state.Of(cluster.Get[corev1.Secret](ctx, o.Clients.Kube, o.State.Install.Namespace, name))
	if c.Secret.Value == nil {
		return c
	}
	identity := c.Secret.Value.Data[sourcesecret.PrivateKeySecretKey]
	var locked *ssh.PassphraseMissingError
	var err error
	c.Key, err = ssh.ParsePrivateKey(identity)
	if errors.As(err, &locked) {
		c.Key, _ = ssh.ParsePrivateKeyWithPassphrase(identity, c.Secret.Value.Data[sourcesecret.PasswordSecretKey])
	}
	return c
}

func (o *Observer) try(ctx context.Context, name, gitURL string) state.Credential {
	c := o.readSecret(ctx, name)
	data := cmp.Or(c.Secret.Value, &corev1.Secret{}).Data
	user := cmp.Or(string(data[sourcesecret.UsernameSecretKey]), o.Clients.Provider.GitUser)
	token := secret.Value(data[sourcesecret.PasswordSecretKey])
	if bearer := data[sourcesecret.BearerTokenKey]; len(bearer) > 0 {
		user, token = "", secret.Value(bearer)
	}
	switch {
	case o.Clients.Git == nil || gitURL == "":
	case strings.HasPrefix(gitURL, "ssh://"):
		c.HostKeys = state.Of(o.hostKeys(ctx, gitrepo.SSHAddress(gitURL)))
		if c.Key != nil {
			c.Test = gitrepo.TrySSH(ctx, o.Clients.HostRetry, gitURL, c.Key, data[sourcesecret.KnownHostsSecretKey])
		}
	case o.State.Target.Repo.OverSSH(): // nobody has named the HTTPS host as one to trust
	case name != "" && name == o.State.Install.SecretName() && o.movesHost():
		c.Test = state.ErrOtherHost
	case data[secrets.KeyGitHubAppID] != nil && o.cfg.Provider.Has(config.GitHubApps):
		c.Test = o.tryApp(ctx, data)
	case token != "":
		c.Expires, c.Test = o.tryToken(ctx, user, token)
		for _, listed := range o.State.Repo.DeployTokens.Value {
			if listed.Username == user {
				c.Expires = listed.Expires
			}
		}
	}
	return c
}

// movesHost reports whether the cluster fetches from another host than the target's.
// The target's host must not see a token that was stored for that one.
func (o *Observer) movesHost() bool {
	target := &o.State.Target
	present, err := config.ParseURL(o.State.Install.Source.Spec.URL)
	if err == nil && present.OverSSH() {
		return config.HostOnly(target.HTTPSHost(present.Host)) != config.HostOnly(target.Repo.Host)
	}
	return err == nil && present.Host != target.Repo.Host
}

func (o *Observer) tryToken(ctx context.Context, user string, token secret.Value) (expires time.Time, err error) {
	if err := o.git(user, forge.Fixed(token)).CanRead(ctx); err != nil || o.Clients.Forge.Settings == nil {
		return expires, err
	}
	if forge.IsDeployTokenUser(user) { // it cannot use the API
		return expires, nil
	}
	info, _ := o.api(o.State.Target.Repo, forge.Fixed(token)).Repository(ctx) // only for the date
	return info.Expires, nil
}

func (o *Observer) tryApp(ctx context.Context, data map[string][]byte) error {
	app := forge.App{Key: secret.Value(data[secrets.KeyGitHubAppPrivateKey])}
	// No App has the ID zero, and in place of an installation the Secret may specify the owner.
	app.ID, _ = strconv.ParseInt(string(data[secrets.KeyGitHubAppID]), 10, 64)
	app.InstallationID, _ = strconv.ParseInt(string(data[secrets.KeyGitHubAppInstallationID]), 10, 64)
	installation, err := github.FindInstallation(ctx, o.HTTP, app, o.State.Target.Repo)
	if err != nil {
		return err
	}
	if installation.APIURL != "" && data[secrets.KeyGitHubAppBaseURL] == nil { // Flux would ask github.com
		return state.ErrOtherHost
	}
	return o.git(o.Clients.Provider.GitUser, installation.Token).CanRead(ctx)
}

func (o *Observer) tryClusterToken(ctx context.Context) {
	t, user := &o.State.Repo.ClusterToken, state.ClusterUsername(o.cfg)
	if t.Value == "" {
		return
	}
	t.Expires, t.Read = o.tryToken(ctx, user, t.Value)
	if t.Read == nil {
		t.Pushes = o.git(user, forge.Fixed(t.Value)).CanPush(ctx) == nil
	}
}
