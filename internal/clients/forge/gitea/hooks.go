package gitea

import (
	"context"

	"code.gitea.io/sdk/gitea"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// Hooks lists the webhooks.
func (c *client) Hooks(ctx context.Context) ([]forge.Hook, error) {
	listed, err := pages(func(page gitea.ListOptions) ([]*gitea.Hook, *gitea.Response, error) {
		return c.api(ctx).ListRepoHooks(c.repo.Owner, c.repo.Name, gitea.ListHooksOptions{ListOptions: page})
	})
	var hooks []forge.Hook
	for _, h := range listed {
		hooks = append(hooks, forge.Hook{ID: h.ID, URL: h.Config["url"]})
	}
	return hooks, err
}

// AddHook registers a webhook for pushes.
func (c *client) AddHook(ctx context.Context, hook forge.Hook) error {
	made, response, err := c.api(ctx).CreateRepoHook(c.repo.Owner, c.repo.Name, gitea.CreateHookOption{
		Type: gitea.HookTypeGitea, Events: []string{"push"}, Active: true,
		Config: map[string]string{"url": hook.URL, "content_type": "json", "secret": hook.Secret.Reveal()},
	})
	if err != nil {
		return classify(response, err)
	}
	hook.ID = made.ID
	return forge.DeleteEarlierCopies(ctx, c, hook)
}

// DeleteHook removes a webhook. One that is gone already is no error.
func (c *client) DeleteHook(ctx context.Context, hook forge.Hook) error {
	return forge.IgnoreNotFound(classify(c.api(ctx).DeleteRepoHook(c.repo.Owner, c.repo.Name, hook.ID)))
}
