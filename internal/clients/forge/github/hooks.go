package github

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// Hooks lists the webhooks.
func (c *client) Hooks(ctx context.Context) ([]forge.Hook, error) {
	listed, err := list[struct {
		ID     int64
		Config struct{ URL string }
		Last   struct{ Status, Message string } `json:"last_response"`
	}](ctx, c, c.path("hooks"), nil)
	var hooks []forge.Hook
	for _, hook := range listed {
		found := forge.Hook{ID: hook.ID, URL: hook.Config.URL}
		if !slices.Contains([]string{"", "active", "unused"}, hook.Last.Status) {
			found.Failure = "the last delivery: " + cmp.Or(hook.Last.Message, hook.Last.Status)
		}
		hooks = append(hooks, found)
	}
	return hooks, err
}

// AddHook registers a webhook for pushes.
func (c *client) AddHook(ctx context.Context, hook forge.Hook) error {
	// If the content type is left out, GitHub sends a form.
	config := &github.HookConfig{URL: &hook.URL, ContentType: new("json"), Secret: new(hook.Secret.Reveal())}
	body := &github.Hook{Name: new("web"), Events: []string{"push"}, Active: new(true), Config: config}
	err := c.write(ctx, http.MethodPost, c.path("hooks"), body)
	if errors.Is(err, forge.ErrExists) { // an earlier try succeeded, and its answer was lost
		return nil
	}
	return err
}

// DeleteHook removes a webhook. One that is gone already is no error.
func (c *client) DeleteHook(ctx context.Context, hook forge.Hook) error {
	_, err := c.api().Repositories.DeleteHook(ctx, c.repo.Owner, c.repo.Name, hook.ID)
	return forge.IgnoreNotFound(classify(err))
}
