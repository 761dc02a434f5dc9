package desire

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// coverNamespaces lets the alerts see each namespace that the tree uses. A namespace that they cover already stays.
// Lockdown permits none but Flux's own, and an Alert in a tenant's namespace would show the chat's address to the
// tenant.
func coverNamespaces(ctx context.Context, r *request, d *Desired) error {
	if d.Setup.Alerts == nil {
		return nil
	}
	var namespaces []string
	if !d.Tree.Flux.Arguments(flux.Notification).Bool("--no-cross-namespace-refs", false) {
		namespaces = slices.Clone(d.Setup.AlertNamespaces)
		for _, o := range d.Tree.Objects() {
			if o.IsFluxKind() && slices.Contains(render.AlertedKinds(), o.GetKind()) && o.Ref().IsKnown() {
				namespaces = append(namespaces, o.GetNamespace())
			}
		}
	}
	namespaces = flux.Without(slices.Compact(slices.Sorted(slices.Values(namespaces))), []string{"", d.Layout.Namespace})
	if slices.Equal(namespaces, d.Setup.AlertNamespaces) {
		return nil
	}
	d.Setup.AlertNamespaces = namespaces
	return renderFiles(ctx, r, d, d.Choice, d.Setup)
}

// checkAddress does not quote the address, because it is a secret.
func checkAddress(d *Desired, variable, address string) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		d.Note(finding.InputVariable.Failf("the address for alerts in %s is not an http:// or https:// URL", variable).
			Fixf("set the variable to the webhook URL of the chat service"))
	}
}
