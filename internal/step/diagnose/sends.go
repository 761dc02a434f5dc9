package diagnose

import (
	"maps"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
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

// FailedSends reports each Alert whose Provider has failed in the last hour.
func FailedSends(events []*corev1.Event, now time.Time) (findings finding.List) {
	last := map[string]*corev1.Event{}
	for _, e := range events {
		alert := e.InvolvedObject.Namespace + "/" + e.InvolvedObject.Name
		isNewer := last[alert] == nil || kube.LastSeen(e).After(kube.LastSeen(last[alert]))
		if FailedSend(e) != "" && now.Sub(kube.LastSeen(e)) < time.Hour && isNewer {
			last[alert] = e
		}
	}
	for _, alert := range slices.Sorted(maps.Keys(last)) {
		ago := duration.HumanDuration(max(0, now.Sub(kube.LastSeen(last[alert]))))
		findings = append(findings, finding.NotifyAlert.Warnf("the Provider of Alert %s failed to send, %s ago", alert, ago).
			With(FailedSend(last[alert])).Fixf("correct its address or token, and test it with fluxstrap verify --notifications"))
	}
	return findings
}
