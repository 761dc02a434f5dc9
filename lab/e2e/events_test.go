package e2e

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// eventsWithReason returns such events from Flux's namespace.
func (w *world) eventsWithReason(reason string) []corev1.Event {
	w.Helper()
	var events corev1.EventList
	w.check(w.cluster.Client.List(w.Context(), &events,
		client.InNamespace(fluxNS), client.MatchingFields{"reason": reason}))
	return events.Items
}
