package diagnose

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAFailedSendDoesNotShowTheChatsAddress(t *testing.T) {
	now, root := time.Now(), appliedKustomization("flux-system")
	event := func(age time.Duration) []*corev1.Event {
		return []*corev1.Event{{
			Reason: "NotificationDispatchFailed", InvolvedObject: corev1.ObjectReference{Kind: "Alert", Name: "chat"},
			Message: `Post "https://user:word@chat.test/hooks/secret?key=secret": EOF`, LastTimestamp: metav1.NewTime(now.Add(-age)),
		}}
	}
	if got := FailedSends(event(time.Minute), root, now); len(got) != 1 || got[0].Details[0] != `Post "https://chat.test/…": EOF` {
		t.Errorf("got %v", got)
	}
	if got := FailedSends(event(2*time.Hour), root, now); got != nil {
		t.Errorf("an old failure is reported: %v", got)
	}
}

func TestOnlyTheCommitStatusOfTheRootMustBeSet(t *testing.T) {
	for name, want := range map[string]int{"flux-system": 1, "flux-system-other": 0} {
		event := &corev1.Event{
			Reason: "NotificationDispatchFailed", LastTimestamp: metav1.Now(),
			InvolvedObject: corev1.ObjectReference{Kind: "Alert", Name: "fluxstrap-commit-status"},
			Message:        "failed to send notification for Kustomization/flux-system/" + name + ": 422",
		}
		if got := FailedSends([]*corev1.Event{event}, appliedKustomization("flux-system"), time.Now()); len(got) != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
