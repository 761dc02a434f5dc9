package rules

import (
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// Webhook checks that the user may manage the repository's webhooks.
func (Catalog) Webhook() Rule {
	return Rule{IDs: []finding.ID{finding.RepoWebhook}, For: Install, Needs: Repository, Run: webhook}
}

func webhook(p *Pass) finding.List {
	err, status := p.Plan.Evidence.WebhooksErr, p.MissingAccess
	if !slices.ContainsFunc(p.Plan.Changed(), func(o *plan.Object) bool { return o.GetName() == render.WebhookName }) || !forge.Denied(err) {
		status = finding.Unknown
	}
	if err == nil {
		return nil
	}
	return one(finding.RepoWebhook.Isf(status, "the repository's webhooks cannot be listed: %v", err).
		Fixf("use a token with %s", p.Config.Provider.Spec().Needs.Webhooks))
}
