package rules

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/signature"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/validate"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// Prerequisites checks that each prerequisite can be found in the files and, with a cluster, installed.
func (Catalog) Prerequisites() Rule {
	return Rule{
		IDs: []finding.ID{finding.PrerequisiteSource, finding.PrerequisiteChart, finding.PrerequisiteObjects},
		For: Check | Install,
		Run: prerequisites,
	}
}

func prerequisites(p *Pass) (findings finding.List) {
	if !p.HasCluster() {
		for _, q := range kube.Where(p.Prerequisites, func(q *prereq.Prerequisite) bool { return q.Err != nil }) {
			findings = append(findings, unresolved(p, q).At(p.Config.File, 0))
		}
		return findings
	}
	for i, q := range p.Plan.Prerequisites {
		switch {
		case q.Err != nil:
			findings = append(findings, unresolved(p, q.Prerequisite))
		case q.InPlace != "":
			findings = append(findings, finding.PrerequisiteSource.Passf("%s is left alone, because %s", q.Subject, q.InPlace))
		case q.Release != nil:
			findings = append(findings, rendered(q))
		}
		findings = append(findings, rejectedObjects(q, p.Plan.Prerequisites[:i+1])...)
		if q.Release != nil && q.Release.SkippedSchemas != nil {
			findings = append(findings, finding.PrerequisiteChart.
				Unknownf("the values of %s were not checked against a schema that needs another file", q.Subject).
				With(q.Release.SkippedSchemas...))
		}
	}
	return findings
}

func rendered(q *plan.Prerequisite) finding.Finding {
	if q.Release.Origin.Verify != nil {
		return finding.PrerequisiteChart.
			Passf("%s renders, with chart %s, which passes spec.verify", q.Subject, q.Release.Chart)
	}
	return finding.PrerequisiteChart.Passf("%s renders, with chart %s", q.Subject, q.Release.Chart)
}

// unresolved explains a prerequisite whose content is not known.
func unresolved(p *Pass, q *prereq.Prerequisite) finding.Finding {
	// A Flux that is running installs the release itself, so it is only certain that a cold start would fail.
	status := finding.Fail
	if p.HasCluster() && p.Plan.Kind == plan.Update && q.Path == "" {
		status = finding.Warn
	}
	// Without a cluster, a build that fails or is not complete may contain the HelmRelease.
	isOpen := func(b scan.Build) bool { return b.Err != nil || b.Partial }
	if !p.HasCluster() && q.Path == "" && slices.ContainsFunc(p.Tree.Builds(), isOpen) {
		status = finding.Warn
	}
	source := finding.PrerequisiteSource.Isf(status, "%s cannot be installed before Flux", q.Subject).With(q.Err.Error())
	ofChart := finding.PrerequisiteChart.Isf(status, "the chart for %s cannot be used", q.Subject).With(q.Err.Error())
	_, isChartError := errors.AsType[prereq.ChartError](q.Err)
	switch {
	case errors.Is(q.Err, chart.ErrUnreachable):
		if status == finding.Fail {
			status = p.MissingAccess
		}
		return finding.PrerequisiteChart.
			Isf(status, "the chart for %s could not be fetched, so the plan does not include it", q.Subject).
			With(q.Err.Error()).Fixf("fluxstrap fetches it from this machine: check the network, HTTPS_PROXY and --ca-file")
	case errors.Is(q.Err, chart.ErrDenied):
		return ofChart.Fixf("check the address, and the Secret of its source; for a source with no Secret, use --oci-creds")
	case errors.Is(q.Err, signature.ErrPolicy):
		return ofChart.Fixf("correct spec.verify, or the Secret that it refers to")
	case errors.Is(q.Err, chart.ErrUnverified):
		return ofChart.Fixf("choose a version that is signed by a signer whom spec.verify trusts; " +
			"if you know that the signer has changed, update the keys or identities there")
	case errors.Is(q.Err, chart.ErrExternalSchema):
		return ofChart.Fixf("choose a version of the chart without that reference, or set disableSchemaValidation "+
			"under spec.install and spec.upgrade in %s", q.File)
	case isChartError:
		return ofChart.Fixf("correct the chart's name, version or values in %s", q.File)
	case errors.Is(q.Err, desire.ErrUntrustedCommit):
		return source.Fixf("review the commits since the last trusted one; then push a commit that you sign " +
			"with one of the source's keys (git commit --allow-empty -S), and run again")
	case errors.Is(q.Err, desire.ErrOtherSignature):
		return source.Fixf("verify and install it yourself, and remove it from prerequisites")
	case errors.Is(q.Err, prereq.ErrNoHelmRelease):
		return source.Fixf("%s", helmReleaseFix(p, q.Prerequisite))
	case errors.Is(q.Err, scan.ErrNoDecryption):
		return source.Fixf("set spec.decryption in that Kustomization, because Flux cannot apply the Secret without it")
	case errors.Is(q.Err, prereq.ErrUndecryptable):
		return source.Fixf("restore the file from Git's history, and then make the change with sops edit")
	case errors.Is(q.Err, prereq.ErrUnreadable):
		return source.Fixf("give the SOPS key with --sops-age-key-file or --sops-pgp-key-file; " +
			"supply a Secret that Git does not have with secrets in the config, or with a path prerequisite")
	case errors.Is(q.Err, chart.ErrNotSupplied):
		return source.Fixf("supply it with secrets or configMaps in the config, or with a path prerequisite")
	}
	return source.Fixf("correct %s, or remove the prerequisite", q.File)
}

func helmReleaseFix(p *Pass, wanted config.Prerequisite) string {
	if p.Tree == nil || slices.ContainsFunc(p.Tree.Builds(), func(b scan.Build) bool { return b.Err != nil }) {
		return "correct the Kustomization that does not build, or the prerequisite's namespace/name"
	}
	return prereq.TreeOf(p.Tree.Builds()).MissingFix(wanted)
}

// rejectedObjects judges the dry runs of the last of the prerequisites.
func rejectedObjects(q *plan.Prerequisite, upToIt []*plan.Prerequisite) (findings finding.List) {
	var rejected, unserved []string
	for _, o := range q.Changed() {
		kind := o.GroupVersionKind().GroupKind()
		switch answer := kube.Classify(o.Rejection); {
		case answer == kube.Denied, answer == kube.Malformed, answer == kube.Immutable:
			rejected = append(rejected, fmt.Sprintf("%s %s: %v", kind.Kind, o.GetName(), o.Rejection))
		case answer != kube.NoSuchKind:
		case plan.CRDOf(upToIt, kind) == nil:
			unserved = append(unserved, o.GetAPIVersion()+" "+kind.Kind+" "+o.GetName())
		default:
			if err := validate.AgainstCRD(o.Unstructured, plan.CRDOf(upToIt, kind)); err != nil {
				rejected = append(rejected, fmt.Sprintf("%s %s: %v", kind.Kind, o.GetName(), err))
			}
		}
	}
	if rejected != nil {
		findings = append(findings, finding.PrerequisiteObjects.
			Failf("the cluster would reject %s of %s", finding.Count(len(rejected), "object"), q.Subject).
			With(finding.First(3, rejected)...).Fixf("correct them in %s, or change the policy that is named", q.File))
	}
	// An earlier prerequisite whose content is not known has a finding of its own, and may have the CRDs.
	earlier := upToIt[:len(upToIt)-1]
	if unserved != nil && !slices.ContainsFunc(earlier, func(e *plan.Prerequisite) bool { return e.Err != nil }) {
		status := finding.Fail
		if plan.MayAddKinds(earlier) {
			status = finding.Unknown
		}
		findings = append(findings, finding.PrerequisiteObjects.
			Isf(status, "%s contains kinds for which neither the cluster nor an earlier prerequisite has a CRD", q.Subject).
			With(finding.First(5, unserved)...).Fixf("list crdsOf the HelmRelease that has the CRD before it"))
	}
	return findings
}
