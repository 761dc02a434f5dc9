package observe

import (
	"cmp"
	"context"
	"net"
	"os"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// readPlainGit reads a repository on a server of which fluxstrap knows only Git.
func (o *Observer) readPlainGit(ctx context.Context) {
	r, t := &o.State.Repo, &o.State.Target
	o.followBranch()
	if t.Repo.OverSSH() {
		if err := o.dialSSH(ctx); err != nil {
			o.repositoryUnread(err)
			return
		}
	}
	head, err := o.Clients.Git.Fetch(ctx, t.Branch)
	if err != nil {
		o.repositoryUnread(err)
		return
	}
	head.Branch = cmp.Or(head.Branch, "main") // an empty repository has no default branch
	t.Branch, r.Head.Value, r.Keys.Err = head.Branch, head, state.ErrNoAPI
	parallel(
		func() { r.PushErr = o.Clients.Git.CanPush(ctx) },
		func() { o.tryClusterToken(ctx) },
		func() {
			r.Info.Value.Private = t.Repo.OverSSH() || gitrepo.Denied(o.git("", forge.Fixed("")).CanRead(ctx))
		},
	)
}

// dialSSH opens the repository with the first key that may read it. The last two are the
// cluster's own, so that a first run needs only that key to be registered.
func (o *Observer) dialSSH(ctx context.Context) error {
	s := o.State
	hosts, err := o.hostKeys(ctx, gitrepo.SSHAddress(s.Target.Repo.URL))
	if err != nil {
		return err
	}
	opens := func(method state.AuthMethod, keys ...ssh.Signer) bool {
		if len(keys) == 0 || keys[0] == nil {
			return false
		}
		s.Repo.AuthMethod = method
		o.Clients.Git = gitrepo.OpenSSH(s.Target.Repo.URL, keys, hosts.KnownHosts(), o.Clients.HostRetry, o.Clients.Progress)
		err = o.Clients.Git.CanRead(ctx)
		return !gitrepo.Denied(err)
	}
	name := cmp.Or(o.cfg.SecretName, s.Install.SecretName(), "flux-system")
	if opens(state.WithSuppliedKey, cmp.Or(s.SuppliedKey, &state.KeyPair{}).Signer) ||
		opens(state.WithAgentKey, agentKeys()...) ||
		opens(state.WithClusterKey, o.Credential(ctx, name, "").Key) ||
		opens(state.WithClusterKey, o.Credential(ctx, state.PendingName(name), "").Key) {
		return err
	}
	s.Repo.AuthMethod = state.WithClusterKey
	o.Clients.Git = gitrepo.OpenSSH(s.Target.Repo.URL, nil, hosts.KnownHosts(), o.Clients.HostRetry, o.Clients.Progress)
	return gitrepo.ErrKeyRejected
}

// agentKeys returns the keys of the user's SSH agent. They sign through its socket, which stays open for the run.
func agentKeys() []ssh.Signer {
	socket, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil
	}
	keys, _ := agent.NewClient(socket).Signers()
	return keys
}
