package observe

import (
	"cmp"
	"context"

	sshagent "github.com/xanzy/ssh-agent"
	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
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
			private := t.Repo.OverSSH() || gitrepo.Denied(o.git("", forge.Fixed("")).CanRead(ctx))
			r.Info.Value.Visibility = config.VisibilityOf(private)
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
	open := func(keys ...ssh.Signer) *gitrepo.Remote {
		return gitrepo.OpenSSH(s.Target.Repo.URL, keys, hosts.KnownHosts(), o.Clients.HostRetry, o.Clients.Progress)
	}
	refusal := gitrepo.ErrKeyRejected
	// Each key gets its own connection: a host decides on the first key that it knows, which may be another account's.
	opens := func(method state.AuthMethod, keys ...ssh.Signer) bool {
		s.Repo.AuthMethod, o.Clients.Git = method, nil
		for _, key := range keys {
			if key == nil {
				continue
			}
			git := open(key)
			answer := git.CanRead(ctx)
			if gitrepo.Denied(answer) {
				refusal = moreDetailed(refusal, answer)
				continue
			}
			if answer != nil || len(keys) == 1 || !gitrepo.Denied(git.CanPush(ctx)) {
				o.Clients.Git, err = git, answer
				return true
			}
			o.Clients.Git = cmp.Or(o.Clients.Git, git) // it can only read, and a later key may also push
		}
		return o.Clients.Git != nil
	}
	name := cmp.Or(o.cfg.SecretName, s.Install.SecretName(), "flux-system")
	if opens(state.WithSuppliedKey, cmp.Or(s.SuppliedKey, &state.KeyPair{}).Signer) ||
		opens(state.WithAgentKey, agentKeys()...) ||
		opens(state.WithClusterKey, o.Credential(ctx, name, "").Key) ||
		opens(state.WithClusterKey, o.Credential(ctx, state.PendingName(name), "").Key) {
		return err
	}
	o.Clients.Git = open()
	return refusal
}

// moreDetailed prefers the refusal in which the host gave a reason.
func moreDetailed(a, b error) error {
	if len(b.Error()) > len(a.Error()) {
		return b
	}
	return a
}

// agentKeys returns the keys of the user's SSH agent: the one at SSH_AUTH_SOCK, or on Windows Pageant or OpenSSH's.
// They sign through the connection to it, which stays open for the run.
func agentKeys() []ssh.Signer {
	agent, _, err := sshagent.New()
	if err != nil {
		return nil
	}
	keys, _ := agent.Signers()
	return keys
}
