package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/secret"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// repositoryWrites creates the repository before the steps for its key, and changes its settings after them.
func (p *planner) repositoryWrites(forKey []step.Step) []step.Step {
	cfg, repo, r := p.cfg, p.state.Target.Repo, &p.state.Repo
	steps, visibility := forKey, cfg.WantedVisibility()
	switch {
	case r.Missing:
		steps = slices.Insert(steps, 0, step.CreateRepository(repo, cfg.Personal, cmp.Or(visibility, config.Private)))
	case r.Info.Err != nil:
		return steps
	case cfg.Reconcile && visibility != "" && visibility != r.Info.Value.Visibility:
		steps = append(steps, step.SetVisibility(repo, visibility))
	}
	for _, team := range cfg.Teams {
		name, permission, _ := strings.Cut(team, ":")
		permission = cmp.Or(permission, "maintain")
		has := r.Teams[name]
		switch {
		case errors.Is(has.Err, forge.ErrParentGroup):
			p.note(finding.RepoAccess.Warnf("team %s is not given %s access: %v", name, permission, has.Err).
				Fixf("remove it from --team; its members already have the roles that they have in that group"))
		case has.Err != nil && !errors.Is(has.Err, forge.ErrNotFound): // a grant could lower the team's access
			p.note(finding.RepoAccess.Unknownf("could not read the access of team %s, so it is not changed: %v", name,
				has.Err))
		case has.Value == "" || cfg.Reconcile && has.Value != permission:
			steps = append(steps, step.GrantTeam(forge.Grant{Team: name, Permission: permission}))
		}
	}
	return steps
}

// webhookWrites registers the cluster's Receiver at the address, or removes it if the address is empty.
// This cluster's hooks are known by their path, which comes from its own token.
func (p *planner) webhookWrites(ctx context.Context, address string) (steps []step.Step) {
	if p.state.Repo.Head.Err != nil || !p.cfg.Provider.Has(config.Webhooks) {
		return nil
	}
	token := p.stored(ctx, p.secretRef(render.WebhookName))["token"]
	if token == "" {
		return nil
	}
	var hooks []forge.Hook
	if !p.state.Repo.Missing {
		hooks, p.Evidence.WebhooksErr = p.read.Hooks(ctx)
	}
	path := render.WebhookPath(token, p.Layout.Namespace)
	wanted := forge.Hook{URL: strings.TrimSuffix(address, "/") + path, Secret: secret.Value(token)}
	isWanted := func(h forge.Hook) bool { return h.URL == wanted.URL }

	// The new hook comes before the old one is removed, so that no push is missed.
	if address != "" && p.Evidence.WebhooksErr == nil && !slices.ContainsFunc(hooks, isWanted) {
		steps = append(steps, step.AddWebhook(wanted))
	}
	for _, hook := range hooks {
		if strings.HasSuffix(hook.URL, path) && !isWanted(hook) {
			steps = append(steps, step.DeleteWebhook(hook))
		}
	}
	return steps
}

// statusAddress returns the address at which notification-controller sets commit statuses.
// A repository that this run creates has no ID yet. Its path is used until the next run.
func (p *planner) statusAddress() string {
	repo, id := p.state.Target.Repo, p.state.Repo.Info.Value.ID
	if p.cfg.Provider.Spec().StatusByID && id != 0 {
		return fmt.Sprintf("%s/%d", repo.Origin(), id)
	}
	return strings.TrimSuffix(repo.HTTPS(), ".git")
}
