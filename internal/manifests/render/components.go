package render

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// DefaultComponents returns the flux CLI's options for a new install.
func DefaultComponents(namespace string) install.Options {
	options := install.MakeDefaultOptions()
	options.Version, options.Namespace, options.ComponentsExtra = flux.DefaultVersion, namespace, nil
	return options
}

// ReadComponents works out the options that would generate the objects, be they
// from Git or from a cluster. It returns nil if they contain no controller.
func ReadComponents(objects []*unstructured.Unstructured, namespace string) *install.Options {
	options := DefaultComponents(namespace)
	options.Components = nil
	options.NetworkPolicy = Find(objects, "NetworkPolicy", "allow-egress") != nil
	for _, object := range objects {
		if object.GetKind() != "Deployment" || !slices.Contains(flux.Components(), object.GetName()) {
			continue
		}
		deployment, err := kube.As[appsv1.Deployment](object)
		if err != nil || len(deployment.Spec.Template.Spec.Containers) == 0 {
			continue
		}
		if len(options.Components) == 0 || object.GetName() == flux.Source {
			options.Version = cmp.Or(deployment.Labels[manifestgen.VersionLabelKey], options.Version)
			readPod(&options, deployment)
		}
		options.Components = append(options.Components, object.GetName())
	}
	if options.Components == nil {
		return nil
	}
	return &options
}

// These patterns also keep what they read harmless in flux2's templates, which quote nothing.
var (
	imageRegistry = regexp.MustCompile(`^(\w[\w.:/-]*)/[^/]+$`)
	clusterDomain = regexp.MustCompile(`^.*\.svc\.([\w.-]+?)\.?$`)
	logLevel      = regexp.MustCompile(`^(\w+)$`)
	plainName     = regexp.MustCompile(`^\w[\w./-]*$`)
)

func readPod(options *install.Options, controller *appsv1.Deployment) {
	pod, arguments := controller.Spec.Template.Spec, flux.ArgumentsOf(controller)
	read := func(into *string, pattern *regexp.Regexp, text string) {
		if match := pattern.FindStringSubmatch(text); match != nil {
			*into = match[len(match)-1]
		}
	}
	read(&options.Registry, imageRegistry, pod.Containers[0].Image)
	read(&options.ClusterDomain, clusterDomain, arguments["--storage-adv-addr"])
	read(&options.LogLevel, logLevel, arguments["--log-level"])
	options.WatchAllNamespaces = arguments.Bool("--watch-all-namespaces", true)
	if len(pod.ImagePullSecrets) > 0 {
		read(&options.ImagePullSecret, plainName, pod.ImagePullSecrets[0].Name)
	}
	options.TolerationKeys = nil
	for _, t := range pod.Tolerations {
		if t.Operator == corev1.TolerationOpExists && plainName.MatchString(t.Key) {
			options.TolerationKeys = append(options.TolerationKeys, t.Key)
		}
	}
}

// WithComponents overrides the installed options with those that the user set.
func WithComponents(options install.Options, named config.Components) install.Options {
	options.Registry = cmp.Or(named.Registry, options.Registry)
	options.ImagePullSecret = cmp.Or(named.ImagePullSecret, options.ImagePullSecret)
	options.LogLevel = cmp.Or(named.LogLevel, options.LogLevel)
	options.ClusterDomain = cmp.Or(named.ClusterDomain, options.ClusterDomain)
	options.WatchAllNamespaces = *cmp.Or(named.WatchAllNamespaces, &options.WatchAllNamespaces)
	options.NetworkPolicy = *cmp.Or(named.NetworkPolicy, &options.NetworkPolicy)
	if named.TolerationKeys != nil {
		options.TolerationKeys = named.TolerationKeys
	}
	return options
}

// KeepTags puts the image tags of the objects, which an update bot may have raised, into a newly generated file.
func KeepTags(generated string, objects []*unstructured.Unstructured) string {
	for _, name := range flux.Components() {
		image := regexp.MustCompile(`(?m)/` + name + `[:@][\w.:@-]+$`)
		if deployment := Find(objects, "Deployment", name); deployment != nil {
			if kept := image.FindString(ssautils.ObjectToYAML(deployment)); kept != "" {
				generated = image.ReplaceAllLiteralString(generated, kept)
			}
		}
	}
	return generated
}

var versionLabel = regexp.MustCompile(`app\.kubernetes\.io/version"?: *["']?([\w.+-]+)`)

// VersionIn returns the version of Flux in a gotk-components.yaml, without parsing the file; empty if it has none.
func VersionIn(content []byte) string {
	if match := versionLabel.FindSubmatch(content); match != nil {
		return string(match[1])
	}
	return ""
}

// SameOptions reports whether two gotk-components.yaml were generated with the same options, apart from the version.
func SameOptions(a, b []byte, namespace string) bool {
	optionsIn := func(content []byte) install.Options {
		objects, _ := ssautils.ReadObjects(bytes.NewReader(content)) // one that does not parse has no options
		options := *cmp.Or(ReadComponents(objects, namespace), &install.Options{})
		options.Version = ""
		slices.Sort(options.Components)
		return options
	}
	return reflect.DeepEqual(optionsIn(a), optionsIn(b))
}

// HandEdits returns, as a diff, how objects differ from what the generator gave.
// What tools do to the file is not an edit: a formatter's new layout, its re-wrapped
// CRD descriptions, and an image tag that an update bot raised.
func HandEdits(generated string, objects []*unstructured.Unstructured) (string, error) {
	pristine, err := ssautils.ReadObjects(strings.NewReader(generated))
	if err != nil {
		return "", err
	}
	before, after := essences(pristine), essences(objects)
	var diff strings.Builder
	for _, object := range slices.Concat(pristine, objects) {
		name := ssautils.FmtUnstructured(object)
		if before[name] != after[name] {
			diff.WriteString(udiff.Unified(name+" as generated", name+" in Git", before[name], after[name]))
			before[name] = after[name]
		}
	}
	return diff.String(), nil
}

var imageTag = regexp.MustCompile(`(?m)^(\s*(?:- )?image: \S*/[^:@\s]+)[:@]\S+$`)

func essences(objects []*unstructured.Unstructured) map[string]string {
	texts := map[string]string{}
	for _, object := range objects {
		object = object.DeepCopy()
		if ssautils.IsCRD(object) {
			dropDescriptions(object.Object)
		}
		// Generators before Flux 2.8 label no pods, and write the namespace into the address for events.
		for _, key := range []string{manifestgen.InstanceLabelKey, manifestgen.PartOfLabelKey, manifestgen.VersionLabelKey} {
			unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels", key)
		}
		text, err := yaml.Marshal(object.Object)
		text = bytes.ReplaceAll(text, []byte(".$(RUNTIME_NAMESPACE)."), []byte("."+object.GetNamespace()+"."))
		if err != nil {
			text = fmt.Append(nil, object.Object)
		}
		texts[ssautils.FmtUnstructured(object)] = imageTag.ReplaceAllString(string(text), "$1")
	}
	return texts
}

func dropDescriptions(node any) {
	switch node := node.(type) {
	case map[string]any:
		if _, isText := node["description"].(string); isText {
			delete(node, "description")
		}
		for _, child := range node {
			dropDescriptions(child)
		}
	case []any:
		for _, child := range node {
			dropDescriptions(child)
		}
	}
}
