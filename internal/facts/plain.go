package facts

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// readPlain reads a repository on a server of which we know Git alone.
func (f *Facts) readPlain(ctx context.Context) error {
	r, t := &f.Repo, &f.Target
	t.followBranch(&f.Install)
	var head *gitrepo.Snapshot
	var err error
	if t.Repo.OverSSH() {
		err = f.dialSSH(ctx)
	}
	if _, bad := errors.AsType[*config.Error](err); bad {
		return err
	} else if err == nil {
		head, err = f.Git.Fetch(ctx, t.Branch)
	}
	if err != nil {
		r.unread(err)
		return nil
	}
	head.Branch = cmp.Or(head.Branch, "main") // an empty repository names no default
	t.Branch, r.Head.Value, r.Keys.Err = head.Branch, head, ErrNoAPI
	parallel(
		func() { r.Push = f.Git.CanPush(ctx) },
		func() { f.tryClusterToken(ctx) },
		func() {
			r.Info.Value.Private = t.Repo.OverSSH() || gitrepo.Denied(f.git("", forge.Fixed("")).CanRead(ctx))
		},
	)
	return nil
}

// dialSSH opens the repository with the first key that may read it. The last two are the
// cluster's own, so that a first run needs nothing but for that key to be registered.
func (f *Facts) dialSSH(ctx context.Context) error {
	address := f.Target.Repo.URL
	hosts, err := f.hostKeys(ctx, gitrepo.SSHAddress(address))
	if err != nil {
		return err
	}
	opens := func(as string, keys ...ssh.Signer) bool {
		if len(keys) == 0 || keys[0] == nil {
			return false
		}
		f.Git, f.Repo.As = gitrepo.OpenSSH(address, keys, hosts.KnownHosts(), f.Progress), as
		err = f.Git.CanRead(ctx)
		return !gitrepo.Denied(err)
	}
	var supplied ssh.Signer
	if file := f.Config.PrivateKeyFile; file != "" {
		if supplied, _, err = gitrepo.LoadKey(file); err != nil {
			return err
		}
	}
	name := cmp.Or(f.Config.SecretName, f.Install.SecretName(), "flux-system")
	if opens("the key in "+f.Config.PrivateKeyFile, supplied) || opens("your SSH key", agentKeys()...) ||
		opens(ClusterKey, f.readSecret(ctx, name).Key) || opens(ClusterKey, f.readSecret(ctx, PendingName(name)).Key) {
		return err
	}
	f.Git, f.Repo.As = gitrepo.OpenSSH(address, nil, hosts.KnownHosts(), f.Progress), ClusterKey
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
