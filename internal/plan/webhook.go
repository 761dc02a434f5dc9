package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// Webhook is what changes among the repository's webhooks.
type Webhook struct {
	forge.HookChanges
	// Err is why the hooks could not be listed.
	Err error
}

// Change makes the changes. A host with no API has none.
func (w Webhook) Change(ctx context.Context, f *facts.Facts) error {
	if f.Forge == nil {
		return nil
	}
	return f.Forge.ChangeHooks(ctx, w.HookChanges, f.Progress)
}

// WebhookAt registers the cluster's Receiver at the address, or with none takes it off.
// This cluster's hooks are known by their path, which comes from its own token.
func WebhookAt(ctx context.Context, f *facts.Facts, address string) (w Webhook) {
	data, _, _ := f.Lookup(ctx, scan.Ref{Kind: "Secret", Namespace: f.Install.Namespace, Name: render.WebhookName})
	if data["token"] == "" || f.Repo.Head.Err != nil || f.Forge == nil {
		return w
	}
	var hooks []forge.Hook
	if !f.Repo.Missing {
		hooks, w.Err = f.Forge.Hooks(ctx)
	}
	path := render.WebhookPath(data["token"], f.Install.Namespace)
	wanted := forge.Hook{Secret: secret.Value(data["token"])}
	wanted.Config.URL = strings.TrimSuffix(address, "/") + path
	if address != "" && w.Err == nil && !slices.ContainsFunc(hooks, func(h forge.Hook) bool { return h.Config == wanted.Config }) {
		w.Add = &wanted
	}
	w.Remove = slices.DeleteFunc(hooks, func(h forge.Hook) bool { return !strings.HasSuffix(h.Config.URL, path) || h.Config == wanted.Config })
	return w
}
