package behaviour

import (
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// withoutTokenPermission leaves out kustomize-controller and helm-controller, which are cluster administrators.
func withoutTokenPermission(c *cluster) (touched []Touched) {
	for _, o := range c.of("GitRepository", "OCIRepository", "Bucket", "ImageRepository", "Provider") {
		kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
		before := c.Before(kind.Owner)
		signsIn := usesCloud(o) ||
			slices.Contains([]string{"azureeventhub", "azuredevops", "googlepubsub"}, o.Field("spec.type"))
		asItself := has(o, "spec.serviceAccountName") || before["--default-service-account"] != ""
		if !signsIn || !asItself || has(o, "spec.secretRef") || !before.Gate(flux.ObjectIdentityGate, false) {
			continue
		}
		if granted, unknown := c.mayCreateTokens(kind.Owner, o.GetNamespace()); !granted {
			// The Flux Operator writes the role itself.
			unsure := unknown || c.Tree.Flux.Instance != nil
			touched = append(touched, Touched{Object: o, Cause: "spec.serviceAccountName", Unsure: unsure})
		}
	}
	return touched
}

// mayCreateTokens follows the bindings of a controller in a namespace. Unknown says that the files lack one of its roles.
func (c *cluster) mayCreateTokens(controller, namespace string) (granted, unknown bool) {
	isController := func(s rbacv1.Subject) bool {
		return s.Name == controller || s.Kind == rbacv1.GroupKind && strings.HasPrefix(s.Name, "system:serviceaccounts")
	}
	for _, o := range c.objects {
		if o.GetKind() != "ClusterRoleBinding" && (o.GetKind() != "RoleBinding" || o.GetNamespace() != namespace) {
			continue
		}
		binding, err := kube.As[rbacv1.RoleBinding](o.Unstructured)
		if err != nil || !slices.ContainsFunc(binding.Subjects, isController) {
			continue
		}
		ref := binding.RoleRef
		i := slices.IndexFunc(c.objects, func(role scan.Object) bool {
			isInReach := ref.Kind == "ClusterRole" || role.GetNamespace() == namespace
			return role.GetKind() == ref.Kind && role.GetName() == ref.Name && isInReach
		})
		isAdmin := ref.Kind == "ClusterRole" && slices.Contains([]string{"edit", "admin", "cluster-admin"}, ref.Name)
		granted, unknown = granted || isAdmin || i >= 0 && grantsTokens(c.objects[i]), unknown || i < 0
	}
	return granted, unknown
}

// grantsTokens is false for the role of an earlier Flux, which the upgrade replaces.
func grantsTokens(o scan.Object) bool {
	labels := o.GetLabels()
	isReplaced := labels[manifestgen.PartOfLabelKey] == manifestgen.PartOfLabelValue &&
		flux.Older(labels[manifestgen.VersionLabelKey], "v2.10.0")
	role, err := kube.As[rbacv1.ClusterRole](o.Unstructured)
	return err == nil && !isReplaced && slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		isCore := slices.Contains(rule.APIGroups, "") || slices.Contains(rule.APIGroups, "*")
		return slices.Contains(rule.Resources, "serviceaccounts/token") || isCore && slices.Contains(rule.Resources, "*")
	})
}
