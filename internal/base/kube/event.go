package kube

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LastSeen returns when an event last happened. The two APIs for events keep that in different fields.
func LastSeen(e *corev1.Event) time.Time {
	switch {
	case e.Series != nil:
		return e.Series.LastObservedTime.Time
	case e.LastTimestamp.IsZero():
		return e.EventTime.Time
	}
	return e.LastTimestamp.Time
}
