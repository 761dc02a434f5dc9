package startup

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// An unreadPart is a chart or a build whose objects are not all known.
type unreadPart struct {
	step *node
	// names is text that may tell what it contains, such as the chart's name.
	names string
}

// addChart records what the install of a HelmRelease creates.
func (m *model) addChart(r scan.Release) {
	if r.Field("spec.kubeConfig.secretRef.name")+r.Field("spec.kubeConfig.configMapRef.name") != "" {
		return
	}
	install := m.actors[r.Ref()].start
	if createsNamespace(r) {
		m.creates(install, namespaceRef(r.TargetNamespace()))
	}
	complete, rendering := false, m.tree.RenderingOf(r.Ref())
	if rendering != nil {
		m.creates(install, contentsOf(rendering)...)
		complete = rendering.Doubt == "" &&
			!slices.ContainsFunc(slices.Concat(rendering.Objects, rendering.Hooks), mayCreateCRDs)
	} else if r.Source == m.tree.SourceRef() && r.Chart != "" {
		var crds []scan.Ref
		crds, complete = readCRDs(m.files, path.Join(".", r.Chart))
		if !skipsCRDs(r) {
			m.creates(install, crds...)
		}
	}
	if complete {
		return
	}
	name := r.Chart
	if source, inGit := m.sources[r.Source]; inGit && name == "" {
		name = cmp.Or(source.Field("spec.chart"), path.Base(source.Field("spec.url")))
	}
	m.unread = append(m.unread, unreadPart{install, cmp.Or(name, r.Source.Name, path.Base(r.URL))})
}

// contentsOf returns what the install of a release creates, with its CRDs as CRDRef names them.
func contentsOf(r *scan.Rendering) (refs []scan.Ref) {
	for _, o := range slices.Concat(r.CRDs, r.Objects, r.Hooks) {
		if kind, isCRD := o.DefinedKind(); isCRD {
			refs = append(refs, CRDRef(kind.Group, kind.Kind))
		} else {
			refs = append(append(refs, o.Ref()), scan.Provides(o.Unstructured)...)
		}
	}
	return refs
}

// mayCreateCRDs reports whether an object of a chart can lead to more CRDs: it brings other charts or builds,
// or it lets a pod create CRDs, as Cilium's operator does.
func mayCreateCRDs(o scan.Object) bool {
	if o.GetKind() != "ClusterRole" {
		return o.IsFluxKind() || o.GetKind() == "ClusterRoleBinding" && o.Field("roleRef.name") == "cluster-admin"
	}
	role, err := kube.As[rbacv1.ClusterRole](o.Unstructured)
	has := func(list []string, name string) bool {
		return slices.Contains(list, name) || slices.Contains(list, "*")
	}
	return err != nil || slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return has(rule.APIGroups, "apiextensions.k8s.io") && has(rule.Resources, "customresourcedefinitions") &&
			(has(rule.Verbs, "create") || has(rule.Verbs, "patch"))
	})
}

// readCRDs returns the CRDs in the crds folder of a chart, and whether the chart can bring no others.
func readCRDs(files scan.Files, chart string) (crds []scan.Ref, complete bool) {
	complete = slices.Contains(files.Paths(), path.Join(chart, "Chart.yaml"))
	for _, file := range files.Paths() {
		name, inChart := strings.CutPrefix(file, strings.TrimPrefix(chart+"/", "./"))
		if !inChart {
			continue
		}
		content, err := files.Read(file)
		hasDependencies := name == "Chart.yaml" && bytes.Contains(content, []byte("dependencies:"))
		if err != nil || hasDependencies || strings.HasPrefix(name, "charts/") {
			complete = false
		}
		if !bytes.Contains(content, []byte("CustomResourceDefinition")) {
			continue
		}
		found := definedIn(file, content)
		if strings.HasPrefix(name, "crds/") && found != nil {
			crds = append(crds, found...)
		} else {
			complete = false
		}
	}
	return crds, complete
}

// definedIn returns nothing for a file that does not parse.
func definedIn(file string, content []byte) (crds []scan.Ref) {
	if _, err := flux.CheckYAML(file, content); err != nil {
		return nil
	}
	objects, _ := ssautils.ReadObjects(bytes.NewReader(content))
	for _, o := range objects {
		if kind, isCRD := (scan.Object{Unstructured: o}).DefinedKind(); isCRD {
			crds = append(crds, CRDRef(kind.Group, kind.Kind))
		}
	}
	return crds
}

// crdProviders returns the steps that bring a CRD or may bring it, and notes in need how sure that is.
func (m *model) crdProviders(need *Need) []*node {
	known := m.creators[need.Ref]
	likely := m.unreadWith(projectOf(need.Ref.Namespace))
	if known != nil {
		return slices.Concat(known, likely)
	}
	if likely == nil && !strings.HasSuffix(need.Ref.Namespace, "k8s.io") { // those kinds have very common names
		likely = m.unreadWith(strings.ToLower(need.Ref.Name))
	}
	if likely == nil {
		likely, need.anywhere = m.unreadWith(""), true
	}
	need.Guessed = likely != nil
	return likely
}

// addOn matches the names of charts that extend a project, and do not bring its CRDs.
var addOn = regexp.MustCompile(`^\S*-(webhook|exporter|adapter)\S*$`)

// unreadWith returns the steps of the unread parts whose names contain a word, with or without dashes.
func (m *model) unreadWith(word string) (steps []*node) {
	for _, part := range m.unread {
		contains := strings.Contains(strings.ReplaceAll(part.names, "-", ""), strings.ReplaceAll(word, "-", ""))
		if word == "" || contains && !addOn.MatchString(part.names) {
			steps = append(steps, part.step)
		}
	}
	return steps
}

// projectOf returns the word of an API group that the name of its chart is likely to contain.
func projectOf(group string) string {
	switch group {
	case "monitoring.coreos.com":
		return "prometheus"
	case "grafana.integreatly.org":
		return "grafana-operator"
	case "gateway.envoyproxy.io":
		return "envoy"
	case "postgresql.cnpg.io":
		return "cloudnative-pg"
	case "gateway.networking.k8s.io":
		return "gateway-api"
	case "fluxcd.controlplane.io":
		return "flux-operator"
	}
	// Many projects share these domains.
	words := strings.Split(group, ".")
	if len(words) < 2 || strings.HasSuffix(group, "k8s.io") {
		return words[0]
	}
	return words[len(words)-2]
}
