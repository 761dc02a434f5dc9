package gitlab

import (
	"context"
	"strings"

	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// Hooks lists the webhooks.
func (c *client) Hooks(ctx context.Context) ([]forge.Hook, error) {
	api, options := c.api(ctx), &gitlab.ListProjectHooksOptions{ListOptions: page()}
	listed, err := list(func(next gitlab.PaginationOptionFunc) ([]*gitlab.ProjectHook, *gitlab.Response, error) {
		return api.Projects.ListProjectHooks(c.project, options, next)
	})
	var hooks []forge.Hook
	for _, hook := range listed {
		found := forge.Hook{ID: hook.ID, URL: hook.URL}
		if strings.HasSuffix(hook.AlertStatus, "disabled") {
			found.Failure = "GitLab has disabled it after failed deliveries"
		}
		hooks = append(hooks, found)
	}
	return hooks, err
}

// AddHook registers a webhook for pushes. GitLab sends the secret in the header that Flux's Receiver compares.
func (c *client) AddHook(ctx context.Context, hook forge.Hook) error {
	added, _, err := c.api(ctx).Projects.AddProjectHook(c.project, &gitlab.AddProjectHookOptions{
		URL: &hook.URL, Token: new(hook.Secret.Reveal()), PushEvents: new(true), EnableSSLVerification: new(true),
	})
	if err != nil {
		return classify(err)
	}
	hook.ID = added.ID
	return forge.DeleteEarlierCopies(ctx, c, hook)
}

// DeleteHook removes a webhook. One that is gone already is no error.
func (c *client) DeleteHook(ctx context.Context, hook forge.Hook) error {
	_, err := c.api(ctx).Projects.DeleteProjectHook(c.project, hook.ID)
	return forge.IgnoreNotFound(classify(err))
}
