package render

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// The options that shape the controllers' pods. Their patches select by label or by
// pattern, so that they still build after the flux CLI has added or dropped a controller.

const containerPath = "/spec/template/spec/containers/0"

// controllers selects the named controllers, with their shards; with no name, all.
func controllers(names ...string) config.Selector {
	s := config.Selector{Kind: "Deployment", LabelSelector: kube.PartOfFlux}
	if names != nil {
		s.LabelSelector = flux.ComponentLabel + " in (" + strings.Join(names, ",") + ")"
	}
	return s
}

func unsharded(s config.Selector) config.Selector {
	s.LabelSelector += ",!" + shardRoleLabel
	return s
}

// podPatch merges a template into the pod templates of the selected Deployments.
func podPatch(target config.Selector, template string, values ...any) config.Patch {
	return config.Patch{Target: target, Patch: manifest("{apiVersion: apps/v1, kind: Deployment, metadata: {name: any}, spec: {template: "+template+"}}", values...)}
}

func containerPatch(target config.Selector, fields string, values ...any) config.Patch {
	return podPatch(target, "{spec: {containers: [{name: manager, "+fields+"}]}}", values...)
}

// args adds arguments. Of two with one name, a controller takes the later.
func args(target config.Selector, arguments ...string) config.Patch {
	patch := config.Patch{Target: target}
	for _, argument := range arguments {
		patch.Patch += manifest("[{op: add, path: "+containerPath+"/args/-, value: %s}]", argument)
	}
	return patch
}

func (s Setup) tuning() part {
	p := part{name: "controllers", from: features(config.Features{Tuning: s.Tuning})}
	for _, name := range slices.Sorted(maps.Keys(s.Tuning)) {
		t, target := s.Tuning[name], controllers(name)
		if t.Requests != (config.Resources{}) || t.Limits != (config.Resources{}) {
			p.patches = append(p.patches, containerPatch(target, "resources: {requests: %s, limits: %s}", t.Requests, t.Limits))
		}
		var env []corev1.EnvVar
		for _, variable := range slices.Sorted(maps.Keys(t.Env)) {
			env = append(env, corev1.EnvVar{Name: variable, Value: t.Env[variable]})
		}
		if env != nil {
			p.patches = append(p.patches, containerPatch(target, "env: %s", env))
		}
		if t.Concurrency > 0 {
			t.Args = append([]string{"--concurrent=" + strconv.Itoa(t.Concurrency)}, t.Args...)
		}
		if len(t.Args) > 0 {
			p.patches = append(p.patches, args(target, t.Args...))
		}
	}
	return p
}

func (s Setup) nodes() part {
	p := part{name: "nodes", from: features(config.Features{Nodes: s.Nodes})}
	n := cmp.Or(s.Nodes, &config.Nodes{})
	add := func(wanted bool, template string, values ...any) {
		if wanted {
			p.patches = append(p.patches, podPatch(controllers(), template, values...))
		}
	}
	var requirements []corev1.NodeSelectorRequirement
	for _, label := range slices.Sorted(maps.Keys(n.Affinity)) {
		requirements = append(requirements, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: n.Affinity[label]})
	}
	var tolerations []corev1.Toleration
	for _, key := range s.TolerationKeys {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	for _, t := range n.Tolerations {
		toleration := corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOpEqual, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
		if t.Value == "" {
			toleration.Operator = corev1.TolerationOpExists
		}
		tolerations = append(tolerations, toleration)
	}
	add(len(n.Selector) > 0, "{spec: {nodeSelector: %s}}", n.Selector)
	add(len(n.Affinity) > 0, "{spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: %s}]}}}}}", requirements)
	add(len(n.Tolerations) > 0, "{spec: {tolerations: %s}}", tolerations)
	add(n.SafeToEvict, `{metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}}`)
	return p
}

// storage adds a volume and moves the mount. To change the emptyDir in place would give the volume two types while two managers own it.
func (s Setup) storage() part {
	p := part{name: "storage", from: features(config.Features{Storage: s.Storage})}
	if s.Storage == nil {
		return p
	}
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: %s, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}"
	if p.objects = []string{manifest(claim+"}}", s.metadata("fluxstrap-artifacts"), s.Storage.Size)}; s.Storage.Class != "" {
		p.objects = []string{manifest(claim+", storageClassName: %s}}", s.metadata("fluxstrap-artifacts"), s.Storage.Size, s.Storage.Class)}
	}
	p.patches = []config.Patch{podPatch(unsharded(controllers(flux.Source)), `{spec: {
		volumes: [{name: artifacts, persistentVolumeClaim: {claimName: fluxstrap-artifacts}}],
		containers: [{name: manager, volumeMounts: [{name: artifacts, mountPath: /data}]}]}}`)}
	return p
}

// ProxySecret contains the proxy's URL, under the key url, when that has a password.
const ProxySecret = "fluxstrap-proxy"

func (s Setup) proxy() part {
	p := part{name: "proxy", from: features(config.Features{Proxy: s.Proxy})}
	if s.Proxy == nil {
		return p
	}
	// A pod reaches the API server by its address, which no domain covers. The kubelet fills the variable in.
	direct := []string{"$(KUBERNETES_SERVICE_HOST)", "." + s.ClusterDomain + ".", "." + s.ClusterDomain, ".svc", "localhost", "127.0.0.1"}
	env := []corev1.EnvVar{{Name: "NO_PROXY", Value: strings.Join(append(direct, s.Proxy.NoProxy...), ",")}}
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY"} {
		variable := corev1.EnvVar{Name: name, Value: s.Proxy.URL}
		if s.Proxy.PasswordVariable != "" {
			from := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: ProxySecret}, Key: "url"}
			variable.Value, variable.ValueFrom = "", &corev1.EnvVarSource{SecretKeyRef: from}
		}
		env = append(env, variable)
	}
	p.patches = []config.Patch{containerPatch(controllers(), "env: %s", env)}
	return p
}

// privateCA puts the certificate beside the image's own, where Go reads every file.
func (s Setup) privateCA() part {
	return part{
		name: "ca", from: features(config.Features{PrivateCA: s.PrivateCA}),
		objects: []string{manifest("{apiVersion: v1, kind: ConfigMap, metadata: %s, data: {ca.crt: %s}}", s.metadata("fluxstrap-ca"), s.CA)},
		patches: []config.Patch{podPatch(controllers(), `{spec: {
			volumes: [{name: private-ca, configMap: {name: fluxstrap-ca}}],
			containers: [{name: manager, volumeMounts: [{name: private-ca, mountPath: /etc/ssl/certs/fluxstrap-ca.crt, subPath: ca.crt, readOnly: true}]}]}}`)},
	}
}

func (s Setup) lockdown() part {
	return part{name: "lockdown", from: features(config.Features{Lockdown: s.Lockdown}), patches: []config.Patch{
		args(controllers(flux.Without(flux.Components(), []string{flux.Source})...), "--no-cross-namespace-refs=true"),
		args(controllers(flux.Kustomize), "--no-remote-bases=true"),
		args(controllers(flux.Kustomize, flux.Helm), "--default-service-account=default"),
		s.rootPatch("{serviceAccountName: kustomize-controller}"),
	}}
}

func (s Setup) platform() part {
	p := part{name: "platform"}
	switch s.Platform {
	case config.Fargate: // it sizes a pod's machine by the requests, and takes only pods whose limits equal them
		p.from.Platform = s.Platform
		p.patches = []config.Patch{{Target: controllers(), Patch: manifest("[{op: copy, from: " + containerPath + "/resources/limits, path: " + containerPath + "/resources/requests}]")}}
	case config.OpenShift: // its nonroot constraint takes a fixed user, and neither an fsGroup nor a seccomp profile
		const rbac = "rbac.authorization.k8s.io"
		role := s.metadata("fluxstrap-nonroot-" + s.Namespace)
		role.Namespace = ""
		p.from.Platform = s.Platform
		p.objects = []string{
			manifest("{apiVersion: "+rbac+"/v1, kind: ClusterRole, metadata: %s, rules: [{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot], verbs: [use]}]}", role),
			manifest("{apiVersion: "+rbac+"/v1, kind: ClusterRoleBinding, metadata: %s, roleRef: {apiGroup: "+rbac+", kind: ClusterRole, name: %s}, subjects: [{apiGroup: "+rbac+", kind: Group, name: %s}]}",
				role, role.Name, "system:serviceaccounts:"+s.Namespace),
		}
		p.patches = []config.Patch{
			podPatch(controllers(), "{spec: {securityContext: null, containers: [{name: manager, securityContext: {runAsUser: 65534, seccompProfile: null}}]}}"),
			dropNamespaceLabel("warn"), dropNamespaceLabel("warn-version"),
		}
	}
	return p
}

// dropNamespaceLabel adds the label before it removes it, in case the user's own patch has removed it already.
func dropNamespaceLabel(name string) config.Patch {
	return config.Patch{
		Target: config.Selector{Kind: "Namespace", LabelSelector: kube.PartOfFlux},
		Patch:  manifest("[{op: add, path: %[1]s, value: any}, {op: remove, path: %[1]s}]", "/metadata/labels/pod-security.kubernetes.io~1"+name),
	}
}
