package creds

import (
	"cmp"
	"context"
	"errors"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"golang.org/x/crypto/ssh"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Host tries credentials on the Git host.
type Host interface {
	// Credential reads a Secret in Flux's namespace, and tries it on the URL if one is given.
	Credential(ctx context.Context, secretName, gitURL string) state.Credential
	TryKey(ctx context.Context, gitURL string, key ssh.Signer, knownHosts []byte) error
}

// Need is a source that needs a credential, and what surrounds it.
type Need struct {
	Config *config.Config
	State  *state.State
	Layout render.Layout
	// Source is the root's source after the run, and Built are the objects of the repository.
	Source *kube.Source
	Built  []scan.Object
	// Rotate replaces a credential even if it works.
	Rotate bool
}

type chooser struct {
	Need
	finding.Notes
	host Host
}

// For gathers the Request for a source, and decides on it.
func For(ctx context.Context, host Host, need Need) (Plan, finding.Notes, error) {
	unread := need.State.Repo.Head.Err
	if need.Source == nil || unread != nil && !errors.Is(unread, gitrepo.ErrKeyRejected) {
		return Plan{}, finding.Notes{}, nil
	}
	c := &chooser{Need: need, host: host}
	live := kube.Named(c.State.Install.GitRepositories, c.Source.Name)
	request, former := c.request(ctx, live)
	p, err := Decide(request)
	if err != nil {
		return Plan{}, c.Notes, err
	}
	if p.Moves && live.Status.Artifact != nil && (p.Why != "" || p.Switches || former != "") {
		owner := request.Owner
		owner.Secret = cmp.Or(former, owner.Secret)
		c.leave(&p, live, owner, host.Credential(ctx, owner.Secret, ""))
	}
	c.noteEffects(p, request)
	switch {
	case p.Awaited == nil:
	case !p.Awaited.Made &&
		!errors.Is(host.TryKey(ctx, c.Source.Spec.URL, p.Pair, p.KnownHosts()), gitrepo.ErrKeyRejected):
		p.Awaited = nil // if the host cannot be reached from here, the cluster will test the key
	case c.State.Repo.AuthMethod == state.WithClusterKey:
		p.Awaited.Writes = true
	}
	return p, c.Notes, nil
}

// request also returns the name of the Secret that the live source, which may be nil, stops using.
func (c *chooser) request(ctx context.Context, live *kube.Source) (request Request, former string) {
	wanted := render.Sync{Source: c.Source}.Options(c.Layout.Namespace)
	request = c.offered()
	request.Auth = AuthOf(wanted.URL, wanted.Secret, wanted.Provider)
	request.Path, request.MustWrite, request.Rotate = c.Layout.Path, c.automationPushes(), c.Rotate

	// Only a switch to or from an App deletes the former Secret.
	name, replaced := wanted.Secret, ""
	if live != nil {
		request.Moves = live.Spec.URL != wanted.URL && !c.State.Target.Is(live.Spec.URL)
		now := render.Sync{Source: live}.Options(c.Layout.Namespace)
		was := AuthInUse(now, c.host.Credential(ctx, now.Secret, "").Secret.Value)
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
	stored := func(name, url string) state.Credential { return Stored(ctx, c.host, name, url, &c.Notes) }
	request.Owner = Owner{Namespace: c.Layout.Namespace, Secret: name, ClusterID: c.State.Cluster.ID.Value}
	request.Current = stored(name, wanted.URL)
	request.Shared = wanted.RecurseSubmodules || OtherUsers(c.State, c.Source, name) != nil
	request.KeyTest = testKey(ctx, c.host, request.Current, wanted.URL)
	if current := request.Current.Secret.Value; current != nil {
		replaced = cmp.Or(replaced, current.Annotations[ReplacesAnnotation])
	}
	if old := stored(replaced, ""); c.mayDelete(old) {
		request.Former = old
	} else if s := stored(former, "").Secret.Value; s != nil && OtherUsers(c.State, c.Source, former) == nil {
		c.Note(finding.Leftover("Secret", s.Namespace, s.Name,
			"the source no longer uses it, and its credential stays valid on the Git host"))
	}
	if request.ManualRegistration && request.Auth == config.DeployKey {
		request.Pending = stored(state.PendingName(name), "")
	}
	return request, former
}

func (c *chooser) noteEffects(p Plan, request Request) {
	if p.Abandoned != "" {
		c.Note(finding.PlanLeftover.Warnf("the cluster stops using key %s; remove it from the Git host yourself",
			p.Abandoned))
	}
	if p.AbandonedToken != "" {
		c.Note(finding.PlanLeftover.Warnf("the cluster stops using deploy token %s, which fluxstrap does not delete",
			p.AbandonedToken).Fixf("if nothing else uses it, revoke it on the Git host"))
	}
	switch {
	case p.NewDeployToken != "" && request.MustWrite:
		c.Note(finding.CredentialUsable.Warnf("an ImageUpdateAutomation pushes through the source, " +
			"and a deploy token cannot push").Fixf("use --auth deploy-key"))
	case p.Register != nil && request.MustWrite && !p.Register.ReadOnly:
		c.Note(finding.CredentialKeys.Passf("the deploy key gets write access, " +
			"because an ImageUpdateAutomation pushes through it"))
	}
}

// Stored is Host.Credential for a decision about a write. It notes a read that failed.
func Stored(ctx context.Context, host Host, name, url string, notes *finding.Notes) state.Credential {
	c := host.Credential(ctx, name, url)
	if !apierrors.IsForbidden(c.Secret.Err) { // the check of permissions reports that
		notes.FailedRead(c.Secret.Err)
	}
	return c
}

// testKey returns the host's answer to a Secret's key. A host that the Secret does not know yet is asked again,
// with the host keys that the Secret will get.
func testKey(ctx context.Context, host Host, c state.Credential, url string) error {
	if !errors.Is(c.Test, gitrepo.ErrHostKey) || c.Key == nil || len(c.HostKeys.Value.Keys) == 0 {
		return c.Test
	}
	return host.TryKey(ctx, url, c.Key, c.HostKeys.Value.KnownHosts())
}

// offered returns what the user has given to make a credential from.
func (c *chooser) offered() Request {
	r := &c.State.Repo
	request := Request{
		Asked: c.Config.Auth, HasDeployTokens: c.Config.Provider.Has(config.DeployTokens), Tokens: r.DeployTokens,
		Keys: r.Keys, Key: c.Config.Key, Supplied: c.State.SuppliedKey, CA: c.State.CA,
		ManualRegistration: c.Config.Auth == config.SSHKey || !c.Config.Provider.Has(config.DeployKeys),
		Username:           state.ClusterUsername(c.Config),
		Token:              cmp.Or(r.ClusterToken.Value, r.Token.Value),
		ForCluster:         r.ClusterToken.Value != "",
	}
	request.Key.RSABits = cmp.Or(request.Key.RSABits, c.Config.Provider.Spec().RSABits)
	if r.Installation != nil {
		request.App, request.APIURL = *r.App, r.Installation.APIURL
		request.App.InstallationID = r.Installation.ID
	}
	return request
}

// automationPushes reports whether the repository has an ImageUpdateAutomation that pushes through the root's source.
func (c *chooser) automationPushes() bool {
	return slices.ContainsFunc(c.Built, func(o scan.Object) bool {
		ref, _, _ := unstructured.NestedStringMap(o.Object, "spec", "sourceRef")
		usesSource := ref["name"] == c.Source.Name && cmp.Or(ref["namespace"], o.GetNamespace()) == c.Source.Namespace
		return o.GetKind() == "ImageUpdateAutomation" && usesSource
	})
}

// mayDelete reports whether a Secret that the source stops using exists, and is not in use, from Git, or the
// user's own.
func (c *chooser) mayDelete(old state.Credential) bool {
	s := old.Secret.Value
	unused := s != nil && c.State.Cluster.Objects.Err == nil && OtherUsers(c.State, c.Source, s.Name) == nil
	return unused && s.Labels[flux.OwnerNameLabel] == "" && !Supplied(old)
}

// OtherUsers lists the objects, beside the root's source, that authenticate with a Secret in its namespace.
func OtherUsers(s *state.State, source *kube.Source, secretName string) (users []string) {
	for _, o := range s.Cluster.Objects.Value {
		name, _, _ := unstructured.NestedString(o.Object, "spec", "secretRef", "name")
		isSource := o.GetKind() == source.Kind && o.GetName() == source.Name
		if name == secretName && o.GetNamespace() == s.Install.Namespace && !isSource {
			users = append(users, ssautils.FmtUnstructured(o))
		}
	}
	return users
}
