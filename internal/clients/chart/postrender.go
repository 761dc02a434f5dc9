package chart

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// postRenderer changes a chart's output as helm-controller does.
type postRenderer struct{ *helmv2.HelmRelease }

// Run implements Helm's PostRenderer.
func (p postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	text := rendered.Bytes()
	if _, err := flux.CheckYAML("the rendered chart", text); err != nil {
		return nil, err
	}
	for i, renderer := range p.Spec.PostRenderers {
		if k := renderer.Kustomize; k != nil && strings.TrimSpace(string(text)) != "" {
			var err error
			text, err = kube.Overlay{Patches: k.Patches, Images: k.Images}.Apply(text)
			if err != nil {
				return nil, fmt.Errorf("postRenderers[%d]: %w", i, err)
			}
		}
	}
	text, err := p.addMetadata(text)
	return bytes.NewBuffer(text), err
}

// addMetadata uses kustomize's parser, as helm-controller does, so that a value such as "on" keeps the same type.
func (p postRenderer) addMetadata(text []byte) ([]byte, error) {
	flux.KustomizeLock.Lock()
	defer flux.KustomizeLock.Unlock()
	shared := cmp.Or(p.Spec.CommonMetadata, &helmv2.CommonMetadata{})
	resources, err := resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()).NewResMapFromBytes(text)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources.Resources() {
		all := labels.Merge(labels.Merge(resource.GetLabels(), shared.Labels), originLabels(p.HelmRelease))
		err := errors.Join(resource.SetLabels(all),
			resource.SetAnnotations(labels.Merge(resource.GetAnnotations(), shared.Annotations)))
		if err != nil {
			return nil, err
		}
	}
	return resources.AsYaml()
}

func originLabels(hr *helmv2.HelmRelease) labels.Set {
	group := helmv2.GroupVersion.Group
	return labels.Set{group + "/name": hr.Name, group + "/namespace": hr.Namespace}
}
