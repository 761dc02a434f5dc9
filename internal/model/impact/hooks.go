package impact

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// hookCauses returns a cause for each object with data that is a hook of both the install and the upgrade.
// Helm deletes it before it runs that hook again. Only a cluster from Apply has the hooks of its releases.
func (p *prediction) hookCauses(u update) (causes []*cause) {
	a, live := p.before.imagined, scan.Object{Unstructured: u.live}
	disabled, _, _ := unstructured.NestedBool(u.manifest.Object, "spec", "upgrade", "disableHooks")
	if a == nil || disabled {
		return nil
	}
	was, now := a.renderingOf(live), p.after.renderingOf(u.manifest)
	if was == nil || now == nil {
		return nil
	}
	for _, hook := range now.Hooks {
		isSame := func(o scan.Object) bool { return o.Ref() == hook.Ref() }
		if !isReplacedOnUpgrade(hook) || !slices.ContainsFunc(was.Hooks, isSame) {
			continue
		}
		if !reflect.DeepEqual(a.inputsOf(live), p.after.inputsOf(u.manifest)) {
			causes = append(causes, &cause{
				kind: HelmHook, pruner: u.spec, through: append(slices.Clone(u.through), u.id()), live: hook.Unstructured,
				possible: always, certain: never, // not every edit of a HelmRelease starts an upgrade
			})
		}
	}
	return causes
}

// isReplacedOnUpgrade leaves out a hook that is deleted when it has run, and CRDs, which Helm never deletes as hooks.
func isReplacedOnUpgrade(hook scan.Object) bool {
	kind, annotations := hook.GroupVersionKind().GroupKind(), hook.GetAnnotations()
	policy := annotations["helm.sh/hook-delete-policy"]
	isReplaced := policy == "" || strings.Contains(policy, "before-hook-creation")
	return kind != crdKind && HoldsData(kind, hook.Unstructured) && isReplaced &&
		strings.Contains(annotations["helm.sh/hook"], "-upgrade") && !strings.Contains(policy, "hook-succeeded")
}
