package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A linkRow says that a field of some kinds of object contains the name of another object.
type linkRow struct {
	// from lists kinds, with spaces between them.
	from string
	// field is a path, in which "[]" stands for each item of a list, and "**" for any depth.
	field string
	// to is the kind of the target, unless a field "kind" or "type" beside the name says otherwise.
	// The fields "namespace" and "optional" beside the name count too.
	to string
	// part is the field beside the name that selects a port or a key of the target.
	part string
}

const (
	workloads = "Pod Deployment StatefulSet DaemonSet ReplicaSet Job CronJob"
	routes    = "HTTPRoute GRPCRoute TLSRoute TCPRoute UDPRoute"

	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
	kindService   = "Service"
	kindClaim     = "PersistentVolumeClaim"
	kindClass     = "StorageClass"
	kindNamespace = "Namespace"
)

// linkTable has the references that the rule Links checks. Those that stop a build are in the rule References.
func linkTable() []linkRow {
	return []linkRow{
		{workloads, "spec.**.envFrom[].secretRef.name", kindSecret, ""},
		{workloads, "spec.**.envFrom[].configMapRef.name", kindConfigMap, ""},
		{workloads, "spec.**.secretKeyRef.name", kindSecret, "key"},
		{workloads, "spec.**.configMapKeyRef.name", kindConfigMap, "key"},
		{workloads, "spec.**.volumes[].secret.secretName", kindSecret, ""},
		{workloads, "spec.**.sources[].secret.name", kindSecret, ""},
		{workloads, "spec.**.configMap.name", kindConfigMap, ""},
		{workloads, "spec.**.persistentVolumeClaim.claimName", kindClaim, ""},
		{workloads, "spec.**.serviceAccountName", "ServiceAccount", ""},
		{workloads, "spec.**.imagePullSecrets[].name", kindSecret, ""},
		{"StatefulSet", "spec.volumeClaimTemplates[].spec.storageClassName", kindClass, ""},
		{kindClaim, "spec.storageClassName", kindClass, ""},
		{kindClaim, "spec.volumeName", "PersistentVolume", ""},
		{"RoleBinding ClusterRoleBinding", "subjects[].name", "", ""},
		{"RoleBinding ClusterRoleBinding", "roleRef.name", "", ""},

		{"Ingress", "spec.rules[].http.paths[].backend.service.name", kindService, "port"},
		{"Ingress", "spec.defaultBackend.service.name", kindService, "port"},
		{routes, "spec.rules[].backendRefs[].name", kindService, "port"},
		{routes, "spec.parentRefs[].name", "Gateway", ""},
		{routes, "spec.**.extensionRef.name", "", ""},
		{"SecurityPolicy BackendTrafficPolicy ClientTrafficPolicy", "spec.targetRefs[].name", "", ""},
		{"IngressRoute", "spec.routes[].middlewares[].name", "Middleware", ""},
		{"IngressRoute IngressRouteTCP", "spec.routes[].services[].name", kindService, "port"},
		{"Certificate", "spec.issuerRef.name", "Issuer", ""},
		{"Ingress HelmRelease", "**.annotations.cert-manager.io/cluster-issuer", "ClusterIssuer", ""},
		{"ExternalSecret", "spec.secretStoreRef.name", "SecretStore", ""},

		{"Kustomization", "spec.healthChecks[].name", "", ""},
		{"Kustomization", "spec.postBuild.substituteFrom[].name", "", ""},
		{"Kustomization HelmRelease", "spec.serviceAccountName", "ServiceAccount", ""},
		{"HelmRelease", "spec.valuesFrom[].name", "", "valuesKey"},
		{"HelmRelease", "spec.values.**.existingClaim", kindClaim, ""},
		{"HelmRelease", "spec.values.**.existingSecret", kindSecret, ""},
		{"HelmRelease", "spec.values.**.envFrom[].secretRef.name", kindSecret, ""},
		{"HelmRelease", "spec.values.**.secretKeyRef.name", kindSecret, "key"},
		{"HelmRelease", "spec.values.**.envFrom[].configMapRef.name", kindConfigMap, ""},
		{"HelmRelease", "spec.values.persistence.**.name", "", ""},
		{"HelmRelease", "spec.values.**.parentRefs[].name", "Gateway", ""},
		{"HelmRelease", "spec.values.**.extensionRef.name", "", ""},
		{"HelmRelease", "spec.values.**.storageClass", kindClass, ""},
		{"HelmRelease", "spec.values.**.storageClassName", kindClass, ""},
		{"GitRepository OCIRepository HelmRepository Bucket ImageRepository", "spec.secretRef.name", kindSecret, ""},
		{"Provider Receiver", "spec.secretRef.name", kindSecret, ""},
		{"Receiver", "spec.resources[].name", "", ""},
		{"Alert", "spec.providerRef.name", "Provider", ""},
		{"ImagePolicy", "spec.imageRepositoryRef.name", "ImageRepository", ""},
		{"ImageUpdateAutomation", "spec.sourceRef.name", "GitRepository", ""},
	}
}

// A link is one reference in one object.
type link struct {
	from  scan.Object
	field string
	to    target
	// part is a port or a key of the target; empty if the link selects none.
	part string
}

// isInput reports whether Flux reads variables or values from the target.
func (l link) isInput() bool {
	return strings.HasPrefix(l.field, "spec.valuesFrom[") || strings.HasPrefix(l.field, "spec.postBuild.")
}

// linksOf returns the references of an object whose values are known.
func linksOf(o scan.Object, table []linkRow) (links []link) {
	for _, row := range table {
		if !slices.Contains(strings.Fields(row.from), o.GetKind()) {
			continue
		}
		steps := stepsOf(row.field)
		last := steps[len(steps)-1]
		visit(o.Object, "", steps[:len(steps)-1], func(path string, parent map[string]any) {
			name, kind := textAt(parent, last), cmp.Or(textAt(parent, "kind"), kindOfVolume(textAt(parent, "type")), row.to)
			to := targetOf(kind, cmp.Or(textAt(parent, "namespace"), o.GetNamespace()), name)
			// The check of schemas reports an object that lacks its namespace.
			lacksNamespace := to.namespace == "" && targetOf(kind, "default", name).namespace != ""
			if kind == "" || !isObjectName(name) || !to.ref().IsKnown() || parent["optional"] == true || lacksNamespace {
				return
			}
			links = append(links, link{o, strings.TrimPrefix(path+"."+last, "."), to, partAt(parent, row.part)})
		})
	}
	return links
}

// kindOfVolume reads the type that the values of many charts give to a volume.
func kindOfVolume(volumeType string) string {
	return map[string]string{"secret": kindSecret, "configMap": kindConfigMap}[volumeType]
}

// isObjectName is false for a template, a wildcard, a name from another provider of Traefik, and the "-" with which
// charts ask for no storage class.
func isObjectName(name string) bool { return len(name) > 1 && !strings.ContainsAny(name, "{*$@ ") }

func textAt(fields map[string]any, key string) string {
	text, _ := fields[key].(string)
	return text
}

// partAt returns a key or a port as text. An Ingress has its port in a map, by name or by number.
func partAt(fields map[string]any, key string) string {
	switch value := fields[key].(type) {
	case map[string]any:
		return cmp.Or(partAt(value, "name"), partAt(value, "number"))
	case int64:
		return fmt.Sprint(value)
	case string:
		if !isHidden(value) {
			return value
		}
	}
	return ""
}

// isHidden reports whether a text stands for a value that is encrypted, or that a variable or a template supplies.
func isHidden(text string) bool {
	return !scan.Ref{Name: text}.IsKnown() || strings.Contains(text, "{{")
}

// stepsOf splits a path. The key of an annotation is one step, although it has dots.
func stepsOf(path string) []string {
	path, annotation, isAnnotation := strings.Cut(path, ".annotations.")
	steps := strings.Split(strings.ReplaceAll(path, "[]", ".[]"), ".")
	if isAnnotation {
		return append(steps, "annotations", annotation)
	}
	return steps
}

// visit calls found for each map at the end of the steps, with its path.
func visit(value any, path string, steps []string, found func(path string, fields map[string]any)) {
	switch value := value.(type) {
	case []any:
		if len(steps) == 0 || steps[0] != "[]" && steps[0] != "**" {
			return
		}
		if steps[0] == "[]" {
			steps = steps[1:]
		}
		for i, item := range value {
			visit(item, fmt.Sprintf("%s[%d]", path, i), steps, found)
		}
	case map[string]any:
		inner := func(key string) string { return strings.TrimPrefix(path+"."+key, ".") }
		switch {
		case len(steps) == 0:
			found(path, value)
		case steps[0] == "**":
			visit(value, path, steps[1:], found)
			for _, key := range slices.Sorted(maps.Keys(value)) {
				visit(value[key], inner(key), steps, found)
			}
		default:
			visit(value[steps[0]], inner(steps[0]), steps[1:], found)
		}
	}
}

// mapsAt returns the maps at a path such as "spec.ports[]".
func mapsAt(o scan.Object, path string) (all []map[string]any) {
	visit(o.Object, "", stepsOf(path), func(_ string, fields map[string]any) { all = append(all, fields) })
	return all
}

// eachText calls found for each string in a value, with the key that it is under.
func eachText(key string, value any, found func(key, text string)) {
	switch value := value.(type) {
	case string:
		found(key, value)
	case []any:
		for _, item := range value {
			eachText(key, item, found)
		}
	case map[string]any:
		for key, item := range value {
			eachText(key, item, found)
		}
	}
}
