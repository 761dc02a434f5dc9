package plan

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// repositoryWrites creates the repository before the steps for its key, and changes its settings after them.
func repositoryWrites(r *run, p *Plan, forKey []step.Step) []step.Step {
	cfg, repo, host := r.cfg, r.state.Target.Repo, &r.state.Repo
	steps, visibility := forKey, cfg.WantedVisibility()
	switch {
	case host.Missing:
		steps = slices.Insert(steps, 0, step.CreateRepository(repo, cfg.Personal, cmp.Or(visibility, config.Private)))
	case host.Info.Err != nil:
		return steps
	case cfg.Reconcile && visibility != "" && visibility != host.Info.Value.Visibility:
		steps = append(steps, step.SetVisibility(repo, visibility))
	}
	for _, team := range cfg.Teams {
		name, permission, _ := strings.Cut(team, ":")
		permission = cmp.Or(permission, "maintain")
		has := host.Teams[name]
		switch {
		case errors.Is(has.Err, forge.ErrParentGroup):
			p.Note(finding.RepoAccess.Warnf("team %s is not given %s access: %v", name, permission, has.Err).
				Fixf("remove it from --team; its members already have the roles that they have in that group"))
		case has.Err != nil && !errors.Is(has.Err, forge.ErrNotFound): // a grant could lower the team's access
			p.Note(finding.RepoAccess.Unknownf("could not read the access of team %s, so it is not changed: %v", name,
				has.Err))
		case has.Value == "" || cfg.Reconcile && has.Value != permission:
			steps = append(steps, step.GrantTeam(forge.Grant{Team: name, Permission: permission}))
		}
	}
	return steps
}

// webhookWrites registers the cluster's Receiver at the address, or removes it if the address is empty.
// This cluster's hooks are known by their path, which comes from its own token.
func webhookWrites(ctx context.Context, r *run, p *Plan, address string) (steps []step.Step) {
	if r.state.Repo.Head.Err != nil || !r.cfg.Provider.Has(config.Webhooks) {
		return nil
	}
	stored, _, err := lookupOf(r, p)(ctx, scan.RefTo("Secret", p.Layout.Namespace, render.WebhookName))
	p.FailedRead(err)
	token := stored["token"]
	if token == "" {
		return nil
	}
	var hooks []forge.Hook
	if !r.state.Repo.Missing {
		hooks, p.Evidence.WebhooksErr = r.Webhooks.Hooks(ctx)
	}
	path := render.WebhookPath(token, p.Layout.Namespace)
	wanted := forge.Hook{URL: strings.TrimSuffix(address, "/") + path, Secret: secret.Value(token)}
	isWanted := func(h forge.Hook) bool { return h.URL == wanted.URL }

	// The new hook comes before the old one is removed, so that no push is missed.
	if address != "" && p.Evidence.WebhooksErr == nil && !slices.ContainsFunc(hooks, isWanted) {
		steps, p.addsWebhook = append(steps, step.AddWebhook(wanted)), true
	}
	for _, hook := range hooks {
		if strings.HasSuffix(hook.URL, path) && !isWanted(hook) {
			steps = append(steps, step.DeleteWebhook(hook))
		}
	}
	return steps
}

// formerRepositoryWrites removes the cluster's key, token and webhook from the repository that it leaves.
func formerRepositoryWrites(ctx context.Context, r *run, p *Plan) (steps []step.Step) {
	if !p.Credential.Moves {
		return nil
	}
	for _, key := range p.Credential.FormerKeys {
		steps = append(steps, step.DeleteKey(key, ""))
	}
	for _, token := range p.Credential.FormerTokens {
		steps = append(steps, step.DeleteDeployToken(token, ""))
	}
	former := r.state.Repo.Former
	stored, _, _ := model.Inputs{Live: r.Cluster}.Lookup(ctx, scan.RefTo("Secret", p.Layout.Namespace, render.WebhookName))
	switch token := stored["token"]; {
	case token == "":
	case former == nil || former.Hooks.Err != nil:
		p.Note(finding.PlanLeftover.Warnf("the webhook of %s stays, because it cannot be reached with this token",
			r.state.Install.Source.Spec.URL).Fixf("after the move, delete it in the settings of that repository"))
	default:
		for _, hook := range former.Hooks.Value {
			if strings.HasSuffix(hook.URL, render.WebhookPath(token, p.Layout.Namespace)) {
				steps = append(steps, step.DeleteWebhook(hook))
			}
		}
	}
	for i, s := range steps {
		steps[i] = step.InFormerRepository(former.Repo, s)
	}
	return steps
}

// lookupOf reads Secrets and ConfigMaps as the cluster will have them after the run.
func lookupOf(r *run, p *Plan) scan.Lookup {
	return model.Inputs{Live: r.Cluster, Given: p.Given}.Lookup
}

// findWebhook goes by the path in the Receiver's status, so it needs no Secret.
func findWebhook(ctx context.Context, r *run, p *Plan) *state.Observed[*forge.Hook] {
	receiver := render.Find(r.state.Cluster.Objects.Value, "Receiver", render.WebhookName)
	if receiver == nil || receiver.GetNamespace() != p.Layout.Namespace {
		return nil
	}
	path := scan.Object{Unstructured: receiver}.Field("status.webhookPath")
	found := &state.Observed[*forge.Hook]{Err: r.state.Repo.Head.Err}
	if path == "" {
		found.Err = errors.New("notification-controller has not given its Receiver a path")
	} else if !r.cfg.Provider.Has(config.Webhooks) {
		found.Err = state.ErrNoAPI
	}
	if found.Err != nil {
		return found
	}
	var hooks []forge.Hook
	hooks, found.Err = r.Webhooks.Hooks(ctx)
	if i := slices.IndexFunc(hooks, func(h forge.Hook) bool { return strings.HasSuffix(h.URL, path) }); i >= 0 {
		found.Value = &hooks[i]
	}
	return found
}

// Notifications returns the names of the alerts, the webhook and the commit statuses that the run sets up or changes.
func (p *Plan) Notifications() (names []string) {
	for _, name := range []string{render.AlertsName, render.WebhookName, render.CommitStatusName} {
		// An upgrade only moves their API version, and a namespace more is no reason to write to people.
		isChanged := slices.ContainsFunc(p.Changed(), func(o *Object) bool {
			return o.GetName() == name &&
				(o.Action == Create || o.isInput || o.GetKind() == "Provider" && p.Upgrade.From == p.Upgrade.To)
		})
		if isChanged || name == render.WebhookName && p.addsWebhook {
			names = append(names, name)
		}
	}
	return names
}
