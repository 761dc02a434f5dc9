package verify

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/step/trace"
)

const (
	// deliveryTime is how long a Git host or a controller may take to pass something on.
	deliveryTime = 20 * time.Second
	// sendTime is when notification-controller has given up on a Provider, with a margin.
	sendTime = 17 * time.Second
)

// proves reports whether one of fluxstrap's notifications is to be tested, and exists.
func (p *probe) proves(ctx context.Context, kind, name string) bool {
	if !slices.Contains(p.Proves, name) {
		return false
	}
	selection := cluster.Selection{Resource: cluster.FluxResource(kind), Namespace: p.root.Namespace}
	objects, err := cluster.List[metav1.PartialObjectMetadata](ctx, p.Kube, selection)
	return kube.Named(objects, name) != nil || apierrors.IsForbidden(err)
}

func (p *probe) proveNotifications(ctx context.Context) (findings finding.List) {
	const needsCommit = "%s not tested, because that needs a commit on the cluster's branch"
	if p.proves(ctx, "Alert", render.AlertsName) {
		findings = append(findings, p.proveAlert(ctx))
	}
	if p.delivery != nil {
		findings = append(findings, *p.delivery)
	} else if p.proves(ctx, "Receiver", render.WebhookName) {
		findings = append(findings, finding.NotifyWebhook.Unknownf(needsCommit, "the webhook was"))
	}
	switch {
	case !p.proves(ctx, "Alert", render.CommitStatusName):
	case p.pushed == "" || p.Forge.Statuses == nil:
		findings = append(findings, finding.NotifyStatus.Unknownf(needsCommit, "commit statuses were"))
	default:
		findings = append(findings, p.proveStatus(ctx))
	}
	return findings
}

// within polls until done returns true, and reports whether it did in time. What it waits for cannot be watched.
func (p *probe) within(ctx context.Context, limit time.Duration, done func() bool) bool {
	return wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, min(limit, p.Config.Timeout), true,
		func(context.Context) (bool, error) { return done(), nil }) == nil
}

// awaitReceiver waits before the push, because a Receiver that is not ready loses the webhook.
func (p *probe) awaitReceiver(ctx context.Context) {
	if !p.proves(ctx, "Receiver", render.WebhookName) {
		return
	}
	var ready metav1.Condition
	p.expectsWebhook = p.within(ctx, deliveryTime, func() bool {
		selection := cluster.Selection{Resource: cluster.FluxResource("Receiver"), Namespace: p.root.Namespace}
		receivers, err := cluster.List[trace.Source](ctx, p.Kube, selection)
		ready = diagnose.Ready(cmp.Or(kube.Named(receivers, render.WebhookName), &trace.Source{}).Status.Conditions)
		return ready.Status == metav1.ConditionTrue || apierrors.IsForbidden(err)
	})
	if !p.expectsWebhook {
		p.delivery = new(finding.NotifyWebhook.Failf("the Receiver %s is not ready", render.WebhookName).With(ready.Message).
			Fixf("run fluxstrap doctor, which checks notification-controller"))
	}
}

// awaitWebhook reports whether notification-controller has asked for a fetch since the source was as given.
// Nothing else writes that request under its name, so neither the interval nor fluxstrap can stand in for it.
func (p *probe) awaitWebhook(ctx context.Context, before *kube.Source) bool {
	if before == nil || !p.expectsWebhook {
		return false
	}
	const request = fluxmeta.ReconcileRequestAnnotation
	p.Progress.Startf("waiting for the webhook")
	arrived := p.within(ctx, deliveryTime, func() bool {
		state, _ := p.watcher.State()
		now := kube.Named(state.Sources, p.source.Name)
		return now != nil && now.Annotations[request] != before.Annotations[request] &&
			slices.Contains(kube.ManagersOf(now, "metadata", "annotations", request), flux.Notification)
	})
	if arrived {
		p.delivery = new(finding.NotifyWebhook.Passf("the probe's push arrived through the webhook"))
		return true
	}
	f := finding.NotifyWebhook.Failf("the probe's push did not arrive through the webhook").
		Fixf("check that the Git host can reach the config's webhook.url, and that it leads to the Service webhook-receiver")
	if p.Forge.Webhooks != nil {
		hooks, _ := p.Forge.Hooks(ctx) // it only adds the host's view
		for _, hook := range hooks {
			if hook.Failure != "" && strings.Contains(hook.URL, "/hook/") {
				f = f.With(hook.Failure)
			}
		}
	}
	p.delivery = &f
	return false
}

// refusalOf returns why an Alert could not send something about an object, after a time.
// It is empty if it has not said so.
func (p *probe) refusalOf(alert, about string, since time.Time) string {
	state, _ := p.watcher.State()
	for _, e := range state.Events {
		if e.InvolvedObject.Name == alert && strings.Contains(e.Message, about) && !kube.LastSeen(e).Before(since) {
			return diagnose.FailedSend(e)
		}
	}
	return ""
}

func (p *probe) proveStatus(ctx context.Context) finding.Finding {
	p.Progress.Startf("waiting for the commit's status")
	var unread error
	var refusal string
	isRoots := func(name string) bool { return strings.HasPrefix(name+"/", "kustomization/"+p.root.Name+"/") }
	found := false
	p.within(ctx, deliveryTime, func() bool {
		var names []string
		names, unread = p.Forge.StatusNames(ctx, p.pushed)
		found = slices.ContainsFunc(names, isRoots)
		refusal = p.refusalOf(render.CommitStatusName, diagnose.AboutRoot(p.root), p.Cluster.Time.Truncate(time.Second))
		return found || unread != nil || refusal != ""
	})
	switch {
	case found:
		return finding.NotifyStatus.Passf("the probe's commit %.7s has its status on the Git host", p.pushed)
	case unread != nil && refusal == "":
		return finding.NotifyStatus.Unknownf("the statuses of the probe's commit could not be read: %v", unread)
	}
	return finding.NotifyStatus.Failf("the probe's commit %.7s has no status on the Git host", p.pushed).
		With(cmp.Or(refusal, "notification-controller reports no error, so it may not get the controllers' events")).
		Fixf("check that the token in commitStatus.tokenVariable can set statuses, " +
			"and that the cluster can reach the host's API")
}
