package forge

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// Hook is a webhook of the repository. The host never shows its secret again.
type Hook struct {
	ID     int64 `json:"id"`
	Config struct {
		URL string `json:"url"`
	} `json:"config"`
	Secret secret.Value `json:"-"`
}

// Hooks lists the webhooks.
func (g *GitHub) Hooks(ctx context.Context) ([]Hook, error) {
	return list[Hook](ctx, g, g.path("hooks"), nil)
}

// AddHook registers a webhook for pushes.
func (g *GitHub) AddHook(ctx context.Context, hook Hook) error {
	// Left out, the content type would be form.
	config := &github.HookConfig{URL: &hook.Config.URL, ContentType: new("json"), Secret: new(hook.Secret.Reveal())}
	body := &github.Hook{Name: new("web"), Events: []string{"push"}, Active: new(true), Config: config}
	err := g.write(ctx, http.MethodPost, g.path("hooks"), body)
	if errors.Is(err, errExists) { // an earlier try landed, and its answer was lost
		return nil
	}
	return err
}

// DeleteHook removes a webhook. One that is gone already is no error.
func (g *GitHub) DeleteHook(ctx context.Context, hook Hook) error {
	_, err := g.api().Repositories.DeleteHook(ctx, g.repo.Owner, g.repo.Name, hook.ID)
	return unlessGone(classify(err))
}
