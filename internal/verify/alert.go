package verify

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/step/trace"
)

// proveAlert makes a real failure: a GitRepository whose Secret does not exist. It reaches no server.
func (p *probe) proveAlert(ctx context.Context) finding.Finding {
	if kind := p.suspendedPart(ctx); kind != "" {
		return finding.NotifyAlert.Failf("the %s %s is suspended, so no alert is sent", kind, render.AlertsName).
			Fixf("remove spec.suspend from it")
	}
	p.Progress.Startf("sending a test alert")
	// notification-controller drops an event that it has seen in the last minutes, so each test has another name.
	name := "fluxstrap-test-alert-" + p.nonce[:6]
	source := kube.New(sourcev1.GroupVersion.WithKind(sourcev1.GitRepositoryKind), p.root.Namespace, name)
	source.SetLabels(map[string]string{flux.ManagedByLabel: kube.Manager, testAlertLabel: "true"})
	source.Object["spec"] = map[string]any{
		"url": "https://git.invalid/test", "interval": "24h",
		"secretRef": map[string]any{"name": "this-is-only-a-test-from-fluxstrap"},
	}
	if err := p.Kube.Create(ctx, source); err != nil {
		return finding.NotifyAlert.Unknownf("no test alert was sent: %v", err)
	}
	defer p.removeTestAlerts(ctx)

	var refusal string
	var isSent, seesLog bool
	isRefused := func() bool {
		refusal = p.refusalOf(render.AlertsName, name, time.Time{})
		return refusal != ""
	}
	p.within(ctx, deliveryTime, func() bool {
		isSent, seesLog = p.isLogged(ctx, "dispatching event", name)
		return isSent || !seesLog || isRefused()
	})
	if isSent || !seesLog {
		p.within(ctx, sendTime, isRefused)
	}
	// Kubernetes drops the events of an object that has had many, so a refusal may be only in the log.
	if hasFailed, _ := p.isLogged(ctx, "failed to send notification", name, render.AlertsName); hasFailed &&
		refusal == "" {
		refusal = "notification-controller's log has the reason"
	}
	switch {
	case refusal != "":
		return finding.NotifyAlert.Failf("the chat service did not take the test alert").With(refusal).
			Fixf("correct the address in the variable that alerts.addressVariable names, and run fluxstrap install")
	case isSent:
		return finding.NotifyAlert.
			Passf("a test alert about GitRepository %s was sent, and the chat service did not refuse it", name)
	case !seesLog:
		return finding.NotifyAlert.
			Unknownf("the result of the test alert cannot be seen, because notification-controller's log shows nothing").
			Fixf("look in the chat for a message about GitRepository %s", name)
	}
	return finding.NotifyAlert.Failf("notification-controller did not send the test alert").
		Fixf("check that no NetworkPolicy keeps the controllers from notification-controller")
}

// suspendedPart returns "Alert" or "Provider" if that one is suspended. The log does not show this.
func (p *probe) suspendedPart(ctx context.Context) string {
	for _, kind := range []string{"Alert", "Provider"} {
		selection := cluster.Selection{Resource: cluster.FluxResource(kind), Namespace: p.root.Namespace}
		objects, _ := cluster.List[trace.Source](ctx, p.Kube, selection) // the test can do without
		if o := kube.Named(objects, render.AlertsName); o != nil && o.Spec.Suspend {
			return kind
		}
	}
	return ""
}

// testAlertLabel lets a run remove the GitRepository that a killed one has left.
const testAlertLabel = "fluxstrap/test-alert"

func (p *probe) removeTestAlerts(ctx context.Context) {
	ctx, cancel := finding.CleanupContext(ctx)
	defer cancel()
	sources, err := cluster.List[trace.Source](ctx, p.Kube, cluster.Selection{
		Resource: cluster.FluxResource(sourcev1.GitRepositoryKind), Namespace: p.root.Namespace, Labels: testAlertLabel,
	})
	for _, s := range sources {
		source := kube.New(sourcev1.GroupVersion.WithKind(sourcev1.GitRepositoryKind), s.Namespace, s.Name)
		err = cmp.Or(err, client.IgnoreNotFound(p.Kube.Delete(ctx, source)))
	}
	if err != nil {
		p.Progress.Notef("the GitRepository of the test alert could not be removed: %v", err)
	}
}

// isLogged looks for a line with all the phrases in notification-controller's log, which is the only place that
// shows a message on its way.
func (p *probe) isLogged(ctx context.Context, phrases ...string) (found, seesLog bool) {
	state, _ := p.watcher.State()
	isQuiet := flux.ArgumentsOf(kube.Named(state.Deployments, flux.Notification))["--log-level"] == "error"
	for _, pod := range kube.Where(state.Pods,
		func(pod *corev1.Pod) bool { return pod.Labels["app"] == flux.Notification }) {
		lines, _ := p.Kube.Log(ctx, pod, "manager", false, 500)
		seesLog = seesLog || len(lines) > 0 && !isQuiet
		found = found || slices.ContainsFunc(lines, func(line string) bool {
			return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(line, phrase) })
		})
	}
	return found, seesLog
}
