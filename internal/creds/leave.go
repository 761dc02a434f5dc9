package creds

import (
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// leave plans the end of the credential for the repository that the cluster leaves.
func (c *chooser) leave(p *Plan, live *kube.Source, owner Owner, old state.Credential) {
	fetchesElsewhere := func(o scan.Object) bool {
		url, isOther := o.Field("spec.url"), o.GetNamespace() == owner.Namespace && o.GetName() != c.Source.Name
		return isOther && o.Field("spec.secretRef.name") == owner.Secret && url != "" && !c.State.Target.Is(url)
	}
	staysInUse := OtherUsers(c.State, c.Source, owner.Secret) != nil || slices.ContainsFunc(c.Built, fetchesElsewhere)
	if former := c.State.Repo.Former; former != nil && !staysInUse {
		// A key that a person has registered may be that of other clusters too.
		p.FormerKeys = kube.Where(Owned(former.Keys, owner, old), func(key forge.Key) bool {
			return owner.Owns(key.Title) || owner.namedByFluxCLI(key.Title)
		})
		p.FormerTokens = OwnedTokens(former.DeployTokens, owner, old.Secret.Value)
	}
	isStored := func(token forge.DeployToken) bool { return token.Username == Username(old.Secret.Value) }
	if find(p.FormerKeys, old.Key) == nil && !slices.ContainsFunc(p.FormerTokens, isStored) {
		c.Note(leftBehind(live, old)...)
	}
}

// leftBehind describes a credential that the run cannot revoke.
func leftBehind(source *kube.Source, old state.Credential) finding.List {
	var what, fix string
	switch auth := AuthInUse(render.Sync{Source: source}.Options(source.Namespace), old.Secret.Value); {
	case !Holds(old.Secret.Value, auth):
		return nil
	case auth == config.DeployKey && old.Key != nil:
		what, fix = "key "+ssh.FingerprintSHA256(old.Key.PublicKey()), "delete the key from that repository"
	case auth == config.GitHubApp:
		what, fix = "the App's key", "delete the key in the App's settings"
	case forge.IsDeployTokenUser(Username(old.Secret.Value)):
		what, fix = "deploy token "+Username(old.Secret.Value), "revoke the token in that project"
	default:
		what, fix = "its old "+string(auth), "revoke it on that Git host"
	}
	return finding.List{finding.PlanLeftover.
		Warnf("the cluster stops using %s, which stays valid for %s", what, source.Spec.URL).
		Fixf("after the move, and if nothing else uses it, %s", fix)}
}
