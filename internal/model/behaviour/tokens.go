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

// An identity is an object that signs in to a cloud or a cluster as its own ServiceAccount.
type identity struct {
	Touched
	controller string
}

func identities(c *cluster) (found []identity) {
	kinds := []string{
		"GitRepository", "OCIRepository", "Bucket", "ImageRepository", "Provider", "Kustomization", "HelmRelease",
	}
	for _, o := range c.of(kinds...) {
		kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
		signsIn := !has(o, "spec.secretRef") && (usesCloud(o) ||
			slices.Contains([]string{"azureeventhub", "azuredevops", "googlepubsub"}, o.Field("spec.type")))
		use := Touched{Object: o}
		switch {
		case signsIn && (has(o, "spec.serviceAccountName") || c.Before(kind.Owner)["--default-service-account"] != ""):
			use.Cause = "spec.serviceAccountName"
		case has(o, "spec.decryption.serviceAccountName"):
			use.Cause = "spec.decryption.serviceAccountName"
		case has(o, "spec.kubeConfig.configMapRef"): // only that ConfigMap says whether it has one
			use.Cause, use.Unsure = "spec.kubeConfig.configMapRef", true
		default:
			continue
		}
		found = append(found, identity{use, kind.Owner})
	}
	return found
}

func withoutIdentityGate(c *cluster) (touched []Touched) {
	for _, id := range identities(c) {
		if !c.Tree.Flux.Arguments(id.controller).Gate(flux.ObjectIdentityGate, false) {
			id.Note = "its controller is " + id.controller
			touched = append(touched, id.Touched)
		}
	}
	return touched
}

func withoutTokenPermission(c *cluster) (touched []Touched) {
	byOperator := c.Tree.Flux.Instance != nil // it writes the roles itself, and makes two controllers administrators
	for _, id := range identities(c) {
		isAdmin := byOperator && (id.controller == flux.Kustomize || id.controller == flux.Helm)
		if isAdmin || !c.Before(id.controller).Gate(flux.ObjectIdentityGate, false) {
			continue
		}
		if granted, unknown := c.mayCreateTokens(id.controller, id.GetNamespace()); !granted {
			id.Unsure = id.Unsure || unknown || byOperator
			touched = append(touched, id.Touched)
		}
	}
	return touched
}

// mayCreateTokens follows the bindings of a controller in a namespace.
// Unknown says that the files lack one of its roles.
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
