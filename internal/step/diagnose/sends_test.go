package diagnose

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAFailedSendDoesNotShowTheChatsAddress(t *testing.T) {
	now := time.Now()
	event := func(age time.Duration) []*corev1.Event {
		return []*corev1.Event{{
			Reason: "NotificationDispatchFailed", InvolvedObject: corev1.ObjectReference{Kind: "Alert", Name: "chat"},
			Message: `Post "https://user:word@chat.test/hooks/secret?key=secret": EOF`, LastTimestamp: metav1.NewTime(now.Add(-age)),
		}}
	}
	if got := FailedSends(event(time.Minute), now); len(got) != 1 || got[0].Details[0] != `Post "https://chat.test/…": EOF` {
		t.Errorf("got %v", got)
	}
	if got := FailedSends(event(2*time.Hour), now); got != nil {
		t.Errorf("an old failure is reported: %v", got)
	}
}
