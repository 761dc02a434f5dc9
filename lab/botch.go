package lab

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

const handMadeSync = `
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 1m, url: %q, ref: {branch: main}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 10m, path: %q, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}
`

// Botch leaves a small cluster in need of rescue: every controller as `flux install` makes it,
// one CRD missing, and a hand-made HTTPS source with no Secret for a private repository.
// It returns once source-controller is in a crash loop, and a controller is Pending.
func (l *Lab) Botch(ctx context.Context, c *cluster.Cluster, repo *githost.Repo, path string) error {
	export, err := exec.CommandContext(ctx, l.Tools.Flux, "install", "--export",
		"--components-extra=image-reflector-controller,image-automation-controller,source-watcher").Output()
	if err != nil {
		return fmt.Errorf("export Flux's manifests: %w", err)
	}
	documents := slices.DeleteFunc(strings.Split(string(export), "\n---\n"), func(document string) bool {
		return strings.Contains(document, "\n  name: helmcharts.source.toolkit.fluxcd.io\n")
	})
	if err := c.Apply(ctx,
		strings.Join(documents, "\n---\n")+fmt.Sprintf(handMadeSync, repo.HTTPSURL(), "./"+path)); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true,
		func(ctx context.Context) (bool, error) {
			var pods corev1.PodList
			err := c.Client.List(ctx, &pods, client.InNamespace("flux-system"))
			crashing := slices.ContainsFunc(pods.Items, func(p corev1.Pod) bool {
				return len(p.Status.ContainerStatuses) > 0 && p.Status.ContainerStatuses[0].RestartCount >= 2
			})
			return crashing && slices.ContainsFunc(pods.Items, func(p corev1.Pod) bool { return p.Spec.NodeName == "" }), err
		})
}
