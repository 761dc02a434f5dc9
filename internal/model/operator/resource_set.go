package operator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// ResourceSetKind is the kind with which the operator applies templates.
const ResourceSetKind = "ResourceSet"

// The limits on the templates of one ResourceSet.
const (
	renderTimeout = 5 * time.Second
	maxRendered   = 8 << 20
)

type resourceSet struct {
	Spec struct {
		templates
		Steps         []templates      `json:"steps"`
		Inputs        []map[string]any `json:"inputs"`
		InputsFrom    []map[string]any `json:"inputsFrom"`
		InputStrategy struct {
			Name string `json:"name"`
		} `json:"inputStrategy"`
	} `json:"spec"`
}

type templates struct {
	Resources         []map[string]any `json:"resources"`
	ResourcesTemplate string           `json:"resourcesTemplate"`
}

// readResourceSet returns a set's inputs, and the text of each of its templates.
func readResourceSet(o *unstructured.Unstructured) (set resourceSet, texts []string, err error) {
	content, err := json.Marshal(o.Object)
	if err == nil {
		err = json.Unmarshal(content, &set)
	}
	for _, step := range append(set.Spec.Steps, set.Spec.templates) {
		for _, resource := range step.Resources {
			text, _ := yaml.Marshal(resource) // it was parsed from JSON
			texts = append(texts, string(text))
		}
		if step.ResourcesTemplate != "" {
			texts = append(texts, step.ResourcesTemplate)
		}
	}
	return set, texts, err
}

// RenderResourceSet returns the objects that a ResourceSet makes of the inputs in its spec. They are not complete if
// it has inputs from providers, or a template that needs more than the files have.
func RenderResourceSet(o *unstructured.Unstructured) (objects []*unstructured.Unstructured, complete bool) {
	set, texts, err := readResourceSet(o)
	if err != nil || set.Spec.InputStrategy.Name == "Permute" {
		return nil, false
	}
	inputs := set.Spec.Inputs
	if len(inputs)+len(set.Spec.InputsFrom) == 0 {
		inputs = []map[string]any{nil}
	}
	// A template cannot be interrupted. One that is too slow runs on until the process ends.
	done := make(chan []*unstructured.Unstructured, 1)
	go func() { done <- renderAll(texts, inputs) }()
	select {
	case objects = <-done:
	case <-time.After(renderTimeout):
	}
	return objects, objects != nil && len(set.Spec.InputsFrom) == 0
}

// renderAll returns nil if a template fails.
func renderAll(texts []string, inputs []map[string]any) []*unstructured.Unstructured {
	out := &limitedBuffer{}
	for _, text := range texts {
		for _, input := range inputs {
			parsed, err := template.New("").Delims("<<", ">>").Option("missingkey=error").Funcs(functions(input)).Parse(text)
			if err != nil || parsed.Execute(out, nil) != nil {
				return nil
			}
			out.WriteString("\n---\n")
		}
	}
	if _, err := flux.CheckYAML("the templates", out.Bytes()); err != nil {
		return nil
	}
	objects, err := ssautils.ReadObjects(out)
	if err != nil {
		return nil
	}
	isLeftOut := func(o *unstructured.Unstructured) bool { return o.GetAnnotations()[ReconcileAnnotation] == "disabled" }
	return append([]*unstructured.Unstructured{}, slices.DeleteFunc(objects, isLeftOut)...)
}

// functions has those of the operator's functions that read nothing but their arguments, and do little work.
func functions(input map[string]any) template.FuncMap {
	all := sprig.HermeticTxtFuncMap()
	maps.DeleteFunc(all, func(name string, _ any) bool {
		return strings.HasPrefix(name, "gen") || strings.HasPrefix(name, "rand") ||
			slices.Contains([]string{"repeat", "until", "untilStep", "seq", "bcrypt", "htpasswd", "derivePassword"}, name)
	})
	all["inputs"] = func() any { return input }
	all["toYaml"] = func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return string(text), err
	}
	all["mustToYaml"] = all["toYaml"]
	return all
}

type limitedBuffer struct{ bytes.Buffer }

func (b *limitedBuffer) Write(text []byte) (int, error) {
	if b.Len()+len(text) > maxRendered {
		return 0, flux.ErrLimit
	}
	return b.Buffer.Write(text)
}

var typeLine = regexp.MustCompile(`(?m)^\s*(apiVersion|kind): *["']?([\w./-]+)`)

// KindsInTemplates returns the kinds that the templates of a ResourceSet mention, without rendering them.
func KindsInTemplates(o *unstructured.Unstructured) (kinds []schema.GroupKind) {
	_, texts, _ := readResourceSet(o) // what can be read is enough
	var apiVersion string
	for _, match := range typeLine.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		kind := schema.FromAPIVersionAndKind(apiVersion, match[2]).GroupKind()
		switch {
		case match[1] == "apiVersion":
			apiVersion = match[2]
		case !slices.Contains(kinds, kind):
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// InputsOf describes each input of a ResourceSet, and each provider of inputs.
// An input in its spec is known only by its place, since any of its values may change.
func InputsOf(o *unstructured.Unstructured) (inputs []string) {
	set, _, _ := readResourceSet(o) // as above
	for i := range set.Spec.Inputs {
		inputs = append(inputs, fmt.Sprintf("input %d", i+1))
	}
	for _, provider := range set.Spec.InputsFrom {
		name, _ := provider["name"].(string)
		inputs = append(inputs, "the provider "+cmp.Or(name, "that its selector matches"))
	}
	if inputs == nil {
		return []string{"its templates"}
	}
	return inputs
}
