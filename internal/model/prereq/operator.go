package prereq

import (
	"cmp"
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// AddOperator installs the Flux Operator from the repository's HelmRelease. If that is nil, it uses the chart at
// the address.
func (s *Sequence) AddOperator(ctx context.Context, own *scan.Object, address string) {
	q := &Prerequisite{Role: TheOperator, Subject: "the Flux Operator", File: "the chart " + operator.Name}
	hr := &helmv2.HelmRelease{}
	hr.Namespace, hr.Name = s.OwnNamespace, operator.Name
	if own != nil {
		typed, _ := kube.As[helmv2.HelmRelease](own.Unstructured) // completeRelease reports the error
		hr = cmp.Or(typed, hr)
	}
	q.HelmRelease = hr.Namespace + "/" + hr.Name
	s.Done = append(s.Done, q)
	switch {
	case !s.RendersAll && (s.isInstalled(q, hr, false) || !q.Unfinished && s.hasOperator(ctx)):
		q.InPlace = installedAlready
	case own != nil:
		q.Subject = "HelmRelease " + q.HelmRelease
		q.Err = s.completeRelease(ctx, q, false)
	default:
		slash := strings.LastIndex(address, "/")
		name, version, _ := strings.Cut(address[slash+1:], ":")
		origin := chart.Origin{URL: address[:slash], Chart: name, Version: version}
		q.Err = s.render(ctx, q, chart.Release{HelmRelease: hr, Origin: origin})
	}
}

// hasOperator reports whether the cluster gets the operator in another way, such as from plain manifests or OLM.
func (s *Sequence) hasOperator(ctx context.Context) bool {
	deployments := NewObjects(s.Done)
	kind := apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	if crd, _ := s.live(ctx, kube.New(kind, "", "fluxinstances."+operator.Group)); crd != nil {
		live, err := s.Live.List(ctx, appsv1.SchemeGroupVersion.WithKind("Deployment"))
		s.FailedRead(err)
		deployments = append(deployments, live...)
	}
	return slices.ContainsFunc(deployments, func(d *unstructured.Unstructured) bool {
		named := d.GetName() == operator.Name || d.GetLabels()["app.kubernetes.io/name"] == operator.Name
		return d.GetKind() == "Deployment" && named
	})
}

// AddInstance applies a FluxInstance, or installs the release that makes one. Again is as for a release that Helm
// has installed, but that has not given the cluster the instance in Git.
func (s *Sequence) AddInstance(ctx context.Context, described scan.Object, again bool) {
	q := &Prerequisite{Role: TheInstance, Subject: "the FluxInstance", File: described.File}
	s.Done = append(s.Done, q)
	if operator.IsInstance(described.Unstructured) {
		s.claim(ctx, q, described.Unstructured)
		q.Err = s.verifyWrites(ctx, q)
		return
	}
	q.HelmRelease, q.Subject = Name(described), "HelmRelease "+Name(described)
	q.Err = s.completeRelease(ctx, q, again)
	if q.Release != nil { // the waits that follow explain a failure better than Helm's
		install := q.Release.GetInstall()
		install.DisableWait = true
		q.Release.Spec.Install = &install
	}
}
