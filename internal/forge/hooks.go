package forge

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/finding"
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

func (g *GitHub) addHook(ctx context.Context, hook Hook) error {
	// Left out, the content type would be form.
	config := &github.HookConfig{URL: &hook.Config.URL, ContentType: new("json"), Secret: new(hook.Secret.Reveal())}
	_, _, err := g.api().Repositories.CreateHook(ctx, g.repo.Owner, g.repo.Name, &github.Hook{Events: []string{"push"}, Active: new(true), Config: config})
	if err = classify(err); errors.Is(err, errExists) { // an earlier try landed, and its answer was lost
		return nil
	}
	return err
}

func (g *GitHub) deleteHook(ctx context.Context, hook Hook) error {
	_, err := g.api().Repositories.DeleteHook(ctx, g.repo.Owner, g.repo.Name, hook.ID)
	return unlessGone(classify(err))
}

// HookChanges are a hook to add and those to remove.
type HookChanges struct {
	Add    *Hook
	Remove []Hook
}

// ChangeHooks adds before it removes, so that no push goes unannounced.
func (g *GitHub) ChangeHooks(ctx context.Context, changes HookChanges, progress finding.Progress) error {
	return changes.apply(ctx, g.addHook, g.deleteHook, progress)
}

func (changes HookChanges) apply(ctx context.Context, add, remove func(context.Context, Hook) error, progress finding.Progress) error {
	if changes.Add != nil {
		if err := add(ctx, *changes.Add); err != nil {
			return fmt.Errorf("adding the webhook, which takes the permission Webhooks: read and write: %w", err)
		}
		progress.Changef("added the webhook")
	}
	for _, hook := range changes.Remove {
		if err := remove(ctx, hook); err != nil {
			return fmt.Errorf("deleting the old webhook: %w", err)
		}
		progress.Changef("deleted the old webhook")
	}
	return nil
}
