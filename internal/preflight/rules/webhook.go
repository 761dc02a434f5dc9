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
	if !slices.ContainsFunc(p.Plan.Changed(), func(o *plan.Object) bool { return o.GetName() == render.WebhookName }) ||
		!forge.Denied(err) {
		status = finding.Unknown
	}
	if err == nil {
		return nil
	}
	return one(finding.RepoWebhook.Isf(status, "the repository's webhooks cannot be listed: %v", err).
		Fixf("use a token with %s", p.Config.Provider.Spec().Needs.Webhooks))
}

// WebhookWorks asks the Git host about the webhook of a running install.
func (Catalog) WebhookWorks() Rule {
	return Rule{IDs: []finding.ID{finding.NotifyWebhook}, For: Doctor, Needs: Cluster, Run: webhookWorks}
}

func webhookWorks(p *Pass) finding.List {
	switch hook := p.Plan.Evidence.Webhook; {
	case hook == nil:
		return nil
	case hook.Err != nil:
		return one(finding.NotifyWebhook.Unknownf("the webhook was not checked: %v", hook.Err))
	case hook.Value == nil:
		return one(finding.NotifyWebhook.
			Warnf("the repository has no webhook for this cluster, so a push waits for the interval").
			Fixf("run fluxstrap install with your config, which registers it"))
	case hook.Value.Failure != "":
		return one(finding.NotifyWebhook.Warnf("the Git host cannot deliver the webhook, so a push waits for the interval").
			With(hook.Value.Failure).Fixf("check that the config's webhook.url leads to the Service webhook-receiver"))
	}
	return one(finding.NotifyWebhook.Passf("the webhook is registered, and the Git host reports no failed delivery"))
}
