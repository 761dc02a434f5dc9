package validate

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (c *checker) role(rules []rbacv1.PolicyRule, isNamespaced bool) {
	for i, rule := range rules {
		field := item("rules", i)
		c.rejectIf(len(rule.Verbs) == 0, field+".verbs", "is required")
		if len(rule.NonResourceURLs) > 0 {
			c.rejectIf(isNamespaced, field+".nonResourceURLs", "is allowed only in a ClusterRole")
			c.rejectIf(len(rule.APIGroups)+len(rule.Resources) > 0, field+".nonResourceURLs",
				"must not be in one rule with apiGroups or resources")
		} else if c.knows(field + ".nonResourceURLs") {
			c.rejectIf(len(rule.APIGroups) == 0, field+".apiGroups", `is required; the core group is ""`)
			c.rejectIf(len(rule.Resources) == 0, field+".resources", "is required")
		}
	}
}

func (c *checker) binding(role rbacv1.RoleRef, subjects []rbacv1.Subject, isNamespaced bool) {
	c.looksWhole = len(subjects) > 0
	if role == (rbacv1.RoleRef{}) {
		c.missingIf(true, "roleRef", "is required")
	} else {
		isRoleKind := oneOf("ClusterRole")
		if isNamespaced {
			isRoleKind = oneOf("Role", "ClusterRole")
		}
		c.format("roleRef.apiGroup", role.APIGroup, oneOf(rbacv1.GroupName))
		c.required("roleRef.kind", role.Kind, isRoleKind)
		c.required("roleRef.name", role.Name, content.IsPathSegmentName)
	}
	for i, subject := range subjects {
		field := item("subjects", i)
		c.required(field+".kind", subject.Kind, oneOf(rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind))
		c.required(field+".name", subject.Name, anyText)
		switch subject.Kind {
		case rbacv1.ServiceAccountKind:
			c.format(field+".name", subject.Name, validation.IsDNS1123Subdomain)
			c.rejectIf(subject.APIGroup != "", field+".apiGroup", "must be empty for a ServiceAccount")
			c.rejectIf(!isNamespaced && subject.Namespace == "", field+".namespace", "is required")
		case rbacv1.UserKind, rbacv1.GroupKind:
			c.format(field+".apiGroup", subject.APIGroup, oneOf(rbacv1.GroupName))
		}
	}
}
