package diagnose

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// secretPart matches a URL after its host. The address of a chat's webhook is its password.
var secretPart = regexp.MustCompile(`(https?://)(?:[^/\s@]*@)?([^/\s"?]+)[^\s"]*`)

// FailedSend returns why notification-controller could not send something. It is empty for any other event.
func FailedSend(e *corev1.Event) string {
	if e.Reason != "NotificationDispatchFailed" || e.InvolvedObject.Kind != "Alert" {
		return ""
	}
	return secretPart.ReplaceAllString(e.Message, "$1$2/…")
}

// AboutRoot returns the words with which a failed send names the root Kustomization.
func AboutRoot(root *kustomizev1.Kustomization) string {
	return "Kustomization/" + root.Namespace + "/" + root.Name + ":"
}

// FailedSends reports each Alert whose Provider has failed in the last hour.
func FailedSends(events []*corev1.Event, root *kustomizev1.Kustomization, now time.Time) (findings finding.List) {
	last := map[string]*corev1.Event{}
	for _, e := range events {
		alert := e.InvolvedObject.Namespace + "/" + e.InvolvedObject.Name
		isNewer := last[alert] == nil || kube.LastSeen(e).After(kube.LastSeen(last[alert]))
		// The Git host rightly refuses a status for a Kustomization that reads another repository.
		mayBeForeign := e.InvolvedObject.Name == render.CommitStatusName && !strings.Contains(e.Message, AboutRoot(root))
		if FailedSend(e) != "" && now.Sub(kube.LastSeen(e)) < time.Hour && isNewer && !mayBeForeign {
			last[alert] = e
		}
	}
	for _, alert := range slices.Sorted(maps.Keys(last)) {
		ago := duration.HumanDuration(max(0, now.Sub(kube.LastSeen(last[alert]))))
		findings = append(findings, finding.NotifyAlert.Warnf("the Provider of Alert %s failed to send, %s ago", alert, ago).
			With(FailedSend(last[alert])).
			Fixf("correct its address or token, and test it with fluxstrap verify --notifications"))
	}
	return findings
}
