package diagnose

import (
	"slices"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// refetchTime is how long a new source-controller may need to fetch every source, and their readers to try again.
const refetchTime = 5 * time.Minute

const refetchMessage = "waits until source-controller has started and has fetched its source again"

// awaitsRefetch reports whether a Kustomization or HelmRelease fails only because source-controller starts with an
// empty disk. The status of each source then still names an artifact, which nobody can download.
func (s State) awaitsRefetch(ready metav1.Condition) bool {
	cannotDownload := ready.Reason == fluxmeta.ArtifactFailedReason &&
		says(ready.Message, "not ready, artifact", "not ready: artifact", "failed to download")
	d := kube.Named(s.Deployments, flux.Source)
	if !cannotDownload || d == nil {
		return false
	}
	isNew := func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil && s.Time.Sub(c.State.Running.StartedAt.Time) < refetchTime
	}
	return kube.IsDown(d) || slices.ContainsFunc(newestPods(s, d), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, isNew)
	})
}
