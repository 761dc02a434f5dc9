package plan

import (
	"cmp"
	"context"
	"errors"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"golang.org/x/crypto/ssh"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func (p *planner) keyOwner(secretName string) creds.Owner {
	return creds.Owner{Namespace: p.Layout.Namespace, Secret: secretName, ClusterID: p.state.Cluster.ID.Value}
}

// storedCredential reads a Secret of Flux's namespace, and tries it on the URL if one is given.
func (p *planner) storedCredential(ctx context.Context, name, url string) state.Credential {
	c := p.read.Credential(ctx, name, url)
	if !apierrors.IsForbidden(c.Secret.Err) { // the check of permissions reports that
		p.failedRead(c.Secret.Err)
	}
	return c
}

func (p *planner) planCredential(ctx context.Context, rotate bool) (err error) {
	unread := p.state.Repo.Head.Err
	if p.Source == nil || unread != nil && !errors.Is(unread, gitrepo.ErrKeyRejected) {
		return nil
	}
	wanted := render.Sync{Source: p.Source}.Options(p.Layout.Namespace)
	request := p.offeredCredentials()
	request.Auth = creds.AuthOf(wanted.URL, wanted.Secret, wanted.Provider)
	request.Path, request.MustWrite, request.Rotate = p.Layout.Path, p.automationPushes(), rotate

	// The former Secret is one that the source stops using. Only a switch to or from an App deletes it.
	name, former, replaced := wanted.Secret, "", ""
	live := kube.Named(p.state.Install.GitRepositories, p.Source.Name)
	if live != nil {
		request.Moves = live.Spec.URL != wanted.URL && !p.state.Target.Is(live.Spec.URL)
		now := render.Sync{Source: live}.Options(p.Layout.Namespace)
		was := p.authInUse(ctx, now)
		name = cmp.Or(name, now.Secret)
		if name == now.Secret {
			request.Was, request.Fetching = was, kube.IsReady(live.Status.Conditions)
		} else {
			former = now.Secret
		}
		if (was == config.GitHubApp) != (request.Auth == config.GitHubApp) {
			replaced = former
		}
	}
	request.Owner, request.Current = p.keyOwner(name), p.storedCredential(ctx, name, wanted.URL)
	request.Shared = wanted.RecurseSubmodules || p.OtherUsers(p.state, name) != nil
	request.KeyTest = testKey(ctx, p.read, request.Current, wanted.URL)
	if current := request.Current.Secret.Value; current != nil {
		replaced = cmp.Or(replaced, current.Annotations[creds.ReplacesAnnotation])
	}
	if c := p.storedCredential(ctx, replaced, ""); p.mayDelete(c) {
		request.Former = c
	} else if s := p.storedCredential(ctx, former, "").Secret.Value; s != nil && p.OtherUsers(p.state, former) == nil {
		p.noteLeftover(scan.Ref{Kind: "Secret", Namespace: s.Namespace, Name: s.Name},
			"the source no longer uses it, and its credential stays valid on the Git host")
	}
	if request.ManualRegistration && request.Auth == config.DeployKey {
		request.Pending = p.storedCredential(ctx, state.PendingName(name), "")
	}
	p.Credential, err = creds.Decide(request)
	if err != nil {
		return err
	}

	c := &p.Credential
	if c.Moves && live.Status.Artifact != nil && (c.Why != "" || c.Switches || former != "") {
		p.Findings = append(p.Findings, leftBehind(live, p.read.Credential(ctx, cmp.Or(former, name), ""))...)
	}
	if c.Abandoned != "" {
		p.note(finding.PlanLeftover.Warnf("the cluster stops using key %s; remove it from the Git host yourself",
			c.Abandoned))
	}
	if c.AbandonedToken != "" {
		p.note(finding.PlanLeftover.Warnf("the cluster stops using deploy token %s, which fluxstrap does not delete",
			c.AbandonedToken).Fixf("if nothing else uses it, revoke it on the Git host"))
	}
	switch {
	case c.NewDeployToken != "" && request.MustWrite:
		p.note(finding.CredentialUsable.Warnf("an ImageUpdateAutomation pushes through the source, " +
			"and a deploy token cannot push").Fixf("use --auth deploy-key"))
	case c.Register != nil && request.MustWrite && !c.Register.ReadOnly:
		p.note(finding.CredentialKeys.Passf("the deploy key gets write access, " +
			"because an ImageUpdateAutomation pushes through it"))
	case c.Awaited == nil:
	case !c.Awaited.Made && !errors.Is(p.read.TryKey(ctx, wanted.URL, c.Pair, c.KnownHosts()), gitrepo.ErrKeyRejected):
		c.Awaited = nil // if the host cannot be reached from here, the cluster will test the key
	case p.state.Repo.AuthMethod == state.WithClusterKey:
		c.Awaited.Writes = true
	}
	return nil
}

// testKey returns the host's answer to a Secret's key. A host that the Secret does not know yet is asked again,
// with the host keys that the Secret will get.
func testKey(ctx context.Context, read Reader, c state.Credential, url string) error {
	if !errors.Is(c.Test, gitrepo.ErrHostKey) || c.Key == nil || len(c.HostKeys.Value.Keys) == 0 {
		return c.Test
	}
	return read.TryKey(ctx, url, c.Key, c.HostKeys.Value.KnownHosts())
}

// leftBehind says what happens to the credential for the repository that the cluster leaves.
// fluxstrap signs in only to the new one, so it revokes nothing there.
func leftBehind(source *kube.Source, old state.Credential) finding.List {
	var what, fix string
	switch auth := creds.AuthInUse(render.Sync{Source: source}.Options(source.Namespace), old.Secret.Value); {
	case !creds.Holds(old.Secret.Value, auth):
		return nil
	case auth == config.DeployKey && old.Key != nil:
		what, fix = "key "+ssh.FingerprintSHA256(old.Key.PublicKey()), "delete the key from that repository"
	case auth == config.GitHubApp:
		what, fix = "the App's key", "delete the key in the App's settings"
	case forge.IsDeployTokenUser(creds.Username(old.Secret.Value)):
		what, fix = "deploy token "+creds.Username(old.Secret.Value), "revoke the token in that project"
	default:
		what, fix = "its old "+string(auth), "revoke it on that Git host"
	}
	return finding.List{finding.PlanLeftover.
		Warnf("the cluster stops using %s, which stays valid for %s", what, source.Spec.URL).
		Fixf("after the move, and if nothing else uses it, %s", fix)}
}

// offeredCredentials returns what the user has given to make a credential from.
func (p *planner) offeredCredentials() creds.Request {
	r := &p.state.Repo
	request := creds.Request{
		Asked: p.cfg.Auth, HasDeployTokens: p.cfg.Provider.Has(config.DeployTokens), Tokens: r.DeployTokens,
		Keys: r.Keys, Key: p.cfg.Key, Supplied: p.state.SuppliedKey, CA: p.state.CA,
		ManualRegistration: p.cfg.Auth == config.SSHKey || !p.cfg.Provider.Has(config.DeployKeys),
		Username:           state.ClusterUsername(p.cfg),
		Token:              cmp.Or(r.ClusterToken.Value, r.Token.Value),
		ForCluster:         r.ClusterToken.Value != "",
	}
	request.Key.RSABits = cmp.Or(request.Key.RSABits, p.cfg.Provider.Spec().RSABits)
	if r.Installation != nil {
		request.App, request.APIURL = *r.App, r.Installation.APIURL
		request.App.InstallationID = r.Installation.ID
	}
	return request
}

// mayDelete reports whether a Secret that the source stops using exists, and is not in use, from Git, or the
// user's own.
func (p *planner) mayDelete(c state.Credential) bool {
	s := c.Secret.Value
	unused := s != nil && p.state.Cluster.Objects.Err == nil && p.OtherUsers(p.state, s.Name) == nil
	return unused && s.Labels[flux.OwnerNameLabel] == "" && !creds.Supplied(c)
}

// OtherUsers lists the objects, beside the root's source, that authenticate with a Secret in Flux's namespace.
func (d *Desired) OtherUsers(s *state.State, secretName string) (users []string) {
	for _, o := range s.Cluster.Objects.Value {
		name, _, _ := unstructured.NestedString(o.Object, "spec", "secretRef", "name")
		isSource := o.GetKind() == d.Source.Kind && o.GetName() == d.Source.Name
		if name == secretName && o.GetNamespace() == d.Layout.Namespace && !isSource {
			users = append(users, ssautils.FmtUnstructured(o))
		}
	}
	return users
}

// StrandedUsers lists the other sources that use a Secret, and that will not fetch from the target after the run.
func (d *Desired) StrandedUsers(s *state.State, secretName string) []string {
	var moving []string
	for _, o := range d.Built() {
		if url, _, _ := unstructured.NestedString(o.Object, "spec", "url"); s.Target.Is(url) {
			moving = append(moving, ssautils.FmtUnstructured(o.Unstructured))
		}
	}
	return where(d.OtherUsers(s, secretName), func(user string) bool { return !slices.Contains(moving, user) })
}

// automationPushes reports whether the repository has an ImageUpdateAutomation that pushes through the root's source.
func (p *planner) automationPushes() bool {
	return slices.ContainsFunc(p.Built(), func(o scan.Object) bool {
		ref, _, _ := unstructured.NestedStringMap(o.Object, "spec", "sourceRef")
		usesSource := ref["name"] == p.Source.Name && cmp.Or(ref["namespace"], o.GetNamespace()) == p.Source.Namespace
		return o.GetKind() == "ImageUpdateAutomation" && usesSource
	})
}
