package plan

import (
	"cmp"
	"context"
	"errors"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// Owner returns whose the deploy key in the named Secret is.
func Owner(f *facts.Facts, secretName string) creds.Owner {
	return creds.Owner{Namespace: f.Install.Namespace, Secret: secretName, ClusterID: f.Cluster.ID.Value}
}

func (p *Plan) planCredential(ctx context.Context, f *facts.Facts, rotate bool) (err error) {
	if p.Source == nil || f.Repo.Head.Err != nil && !errors.Is(f.Repo.Head.Err, gitrepo.ErrKeyRejected) {
		return nil
	}
	wanted := render.Sync{Source: p.Source}.Options(p.Layout.Namespace)
	request := offered(f)
	request.Auth = creds.AuthOf(wanted.URL, wanted.Secret, wanted.Provider)
	request.Path, request.MustWrite, request.Rotate = p.Layout.Path, p.automationPushes(), rotate

	name, former := wanted.Secret, ""
	if live := facts.Named(f.Install.GitRepositories, p.Source.Name); live != nil {
		now := render.Sync{Source: live}.Options(p.Layout.Namespace)
		was := creds.AuthOf(now.URL, now.Secret, now.Provider)
		if name = cmp.Or(name, now.Secret); name == now.Secret {
			request.Was, request.Fetching = was, meta.IsStatusConditionTrue(live.Status.Conditions, fluxmeta.ReadyCondition)
		} else if (was == config.GitHubApp) != (request.Auth == config.GitHubApp) {
			former = now.Secret
		}
	}
	request.Owner, request.Current = Owner(f, name), p.try(name, wanted.URL)
	if current := request.Current.Secret.Value; current != nil {
		former = cmp.Or(former, current.Annotations[creds.ReplacesAnnotation])
	}
	request.Former = p.leftBehind(ctx, f, former)
	if request.ManualRegistration && request.Auth == config.DeployKey {
		request.Pending = f.Credential(ctx, facts.PendingName(name), "")
	}
	if p.Credential, err = creds.Decide(request); err != nil {
		return err
	}

	switch c := &p.Credential; {
	case c.Register != nil && request.MustWrite && !c.Register.ReadOnly:
		p.note(finding.CredentialKeys.Passf("the deploy key gets write access, because an ImageUpdateAutomation pushes through it"))
	case c.Awaited == nil:
	case !c.Awaited.Made && !errors.Is(gitrepo.TrySSH(ctx, wanted.URL, c.Pair, c.KnownHosts()), gitrepo.ErrKeyRejected):
		c.Awaited = nil // if the host cannot be reached from here, the cluster will test the key
	default:
		c.Awaited.Writes = c.Awaited.Writes || f.Repo.As == facts.ClusterKey
	}
	return nil
}

// offered holds what the caller has given to make a credential from.
func offered(f *facts.Facts) creds.Request {
	cfg, r := f.Config, &f.Repo
	request := creds.Request{
		Keys: r.Keys, Key: cfg.Key, ManualRegistration: cfg.Auth == config.SSHKey || f.Forge == nil, CA: f.CA,
		Username: facts.ClusterUsername(cfg), Token: cmp.Or(r.ClusterToken.Value, r.Token.Value), ForCluster: r.ClusterToken.Value != "",
	}
	if r.Installation != nil {
		request.App, request.APIURL = *r.App, r.Installation.APIURL
		request.App.InstallationID = r.Installation.ID
	}
	return request
}

// leftBehind reads the Secret that the source stops using, unless it must stay: it is in use, from Git, or the user's own.
func (p *Plan) leftBehind(ctx context.Context, f *facts.Facts, name string) facts.Credential {
	former := f.Credential(ctx, name, "")
	s := former.Secret.Value
	if s == nil || f.Cluster.Objects.Err != nil || p.OtherUsers(f, name) != nil || s.Labels[flux.OwnerNameLabel] != "" || creds.Supplied(former) {
		return facts.Credential{}
	}
	return former
}

// OtherUsers lists the objects, beside the root's source, that authenticate with a Secret in Flux's namespace.
func (p *Plan) OtherUsers(f *facts.Facts, secretName string) (users []string) {
	for _, o := range f.Cluster.Objects.Value {
		name, _, _ := unstructured.NestedString(o.Object, "spec", "secretRef", "name")
		root := o.GetKind() == p.Source.Kind && o.GetName() == p.Source.Name
		if name == secretName && o.GetNamespace() == p.Layout.Namespace && !root {
			users = append(users, ssautils.FmtUnstructured(o))
		}
	}
	return users
}

// automationPushes reports whether the repository holds an ImageUpdateAutomation that pushes through the root source.
func (p *Plan) automationPushes() bool {
	for object := range p.Built() {
		if object.GetKind() != "ImageUpdateAutomation" {
			continue
		}
		ref, _, _ := unstructured.NestedStringMap(object.Object, "spec", "sourceRef")
		if ref["name"] == p.Source.Name && cmp.Or(ref["namespace"], object.GetNamespace()) == p.Source.Namespace {
			return true
		}
	}
	return false
}
