package forge

import (
	"context"

	"code.gitea.io/sdk/gitea"
)

// Hooks lists the webhooks.
func (g *Gitea) Hooks(ctx context.Context) ([]Hook, error) {
	listed, err := pages(func(page gitea.ListOptions) ([]*gitea.Hook, *gitea.Response, error) {
		return g.api(ctx).ListRepoHooks(g.repo.Owner, g.repo.Name, gitea.ListHooksOptions{ListOptions: page})
	})
	var hooks []Hook
	for _, h := range listed {
		hook := Hook{ID: h.ID}
		hook.Config.URL = h.Config["url"]
		hooks = append(hooks, hook)
	}
	return hooks, err
}

// AddHook makes a hook of Gitea's own type, whose deliveries also carry the headers that Flux's Receiver for GitHub reads.
func (g *Gitea) AddHook(ctx context.Context, hook Hook) error {
	made, response, err := g.api(ctx).CreateRepoHook(g.repo.Owner, g.repo.Name, gitea.CreateHookOption{
		Type: gitea.HookTypeGitea, Events: []string{"push"}, Active: true,
		Config: map[string]string{"url": hook.Config.URL, "content_type": "json", "secret": hook.Secret.Reveal()},
	})
	if err != nil {
		return classifyGitea(response, err)
	}
	// Gitea takes the same hook twice, as it has if an earlier try landed and its answer was lost.
	hooks, err := g.Hooks(ctx)
	for _, other := range hooks {
		if other.Config == hook.Config && other.ID < made.ID {
			if err := g.DeleteHook(ctx, other); err != nil {
				return err
			}
		}
	}
	return err
}

// DeleteHook removes a webhook. One that is gone already is no error.
func (g *Gitea) DeleteHook(ctx context.Context, hook Hook) error {
	return unlessGone(classifyGitea(g.api(ctx).DeleteRepoHook(g.repo.Owner, g.repo.Name, hook.ID)))
}
