package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// planOperatorParts plans the user's prerequisites, then the operator, and then the instance.
func (p *planner) planOperatorParts(ctx context.Context) error {
	namespace := p.input(scan.Ref{Kind: "Namespace", Name: p.Layout.Namespace})
	if err := p.planInputs(ctx); err != nil {
		return err
	}
	if p.takesKeys() {
		if err := p.planKeys(ctx); err != nil {
			return err
		}
	}
	tree := prereq.TreeOf(p.Builds())
	instance, own := tree.Instance(), tree.OfChart(operator.Name)
	if instance == nil { // the root does not build, which its check reports
		return nil
	}
	// A list that was copied from a helmfile ends with the instance.
	wanted := where(p.Setup.Prerequisites, func(w config.Prerequisite) bool { return w.HelmRelease != prereq.Name(*instance) })
	listed, _ := p.buildFolders(ctx, wanted)
	if len(p.planned) > 0 {
		if err := p.buildWithInstance(ctx); err != nil {
			return err
		}
	}
	if err := p.completePrerequisites(ctx, listed); err != nil {
		return err
	}

	first := len(p.Prerequisites)
	if own == nil || !slices.Contains(wanted, config.Prerequisite{HelmRelease: prereq.Name(*own)}) {
		if err := p.planOperatorItself(ctx, own); err != nil {
			return err
		}
	}
	err := p.planInstance(ctx, *instance)
	p.Operator.parts = p.Prerequisites[first:]
	// The Secrets need Flux's namespace before any prerequisite does, so it is created with them.
	for _, o := range p.prerequisiteObjects() {
		if o.Action == Create && o.String() == namespace.String() {
			namespace.Unstructured, o.Action = o.Unstructured, Keep
		}
	}
	return err
}

// planOperatorItself installs the operator from the repository's HelmRelease, or with none from its chart.
func (p *planner) planOperatorItself(ctx context.Context, own *scan.Object) error {
	q := &Prerequisite{Subject: "the Flux Operator", File: "the chart " + operator.Name}
	hr := &helmv2.HelmRelease{}
	hr.Namespace, hr.Name = p.Layout.Namespace, operator.Name
	if own != nil {
		typed, _ := kube.As[helmv2.HelmRelease](own.Unstructured) // planRelease reports the error
		hr = cmp.Or(typed, hr)
	}
	q.HelmRelease = hr.Namespace + "/" + hr.Name
	switch {
	case !p.listsImages && (p.isInstalled(q, hr) || !q.Unfinished && p.hasOperator(ctx)):
		q.InPlace = installedAlready
	case own != nil:
		return p.completePrerequisites(ctx, []*Prerequisite{q})
	default:
		address := cmp.Or(p.cfg.OperatorChart, operator.PublishedChart)
		slash := strings.LastIndex(address, "/")
		name, version, _ := strings.Cut(address[slash+1:], ":")
		release := chart.Release{HelmRelease: hr, Origin: chart.Origin{URL: address[:slash], Chart: name, Version: version}}
		q.Err = p.planChart(ctx, q, release, p.Built())
	}
	p.Prerequisites = append(p.Prerequisites, q)
	return context.Cause(ctx)
}

// hasOperator reports whether the cluster gets the operator in another way, such as from plain manifests or OLM.
func (p *planner) hasOperator(ctx context.Context) bool {
	deployments := unwrap(p.prerequisiteObjects())
	kind := apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	if crd, _ := p.read.Object(ctx, kind, "", "fluxinstances."+operator.Group); crd != nil {
		live, err := p.read.List(ctx, appsv1.SchemeGroupVersion.WithKind("Deployment"))
		p.failedRead(err)
		deployments = append(deployments, live...)
	}
	return slices.ContainsFunc(deployments, func(d *unstructured.Unstructured) bool {
		named := d.GetName() == operator.Name || d.GetLabels()["app.kubernetes.io/name"] == operator.Name
		return d.GetKind() == "Deployment" && named
	})
}

func (p *planner) planInstance(ctx context.Context, described scan.Object) error {
	q := &Prerequisite{Subject: "the FluxInstance", File: described.File}
	if operator.IsInstance(described.Unstructured) {
		decrypted := cmp.Or(prereq.TreeOf(p.decryptedBuilds(ctx)).Instance(), &described)
		p.needNamespace(ctx, q, described.GetNamespace(), p.Built())
		p.claim(ctx, q, decrypted.Unstructured)
		p.Prerequisites = append(p.Prerequisites, q)
		return nil
	}
	q.HelmRelease, q.makesInstance = prereq.Name(described), true
	err := p.completePrerequisites(ctx, []*Prerequisite{q})
	if q.Release != nil { // the waits that follow explain a failure better than Helm's
		install := q.Release.GetInstall()
		install.DisableWait = true
		q.Release.Spec.Install = &install
	}
	return err
}

// lacksInstanceOf reports whether a release has not given the cluster the FluxInstance that Git describes.
// That is so after an uninstall, and after the instance was corrected in Git because Flux could not start.
func (p *planner) lacksInstanceOf(q *Prerequisite) bool {
	if !q.makesInstance {
		return false
	}
	if p.Operator.Live == nil {
		return true
	}
	return !p.hasSynced() && !equality.Semantic.DeepDerivative(p.Operator.Described.Spec, p.Operator.Live.Spec)
}

// planRootCredential plans the Secret that sync.pullSecret names.
func (p *planner) planRootCredential(ctx context.Context, rotate bool) error {
	if p.readsGit() {
		return p.planCredential(ctx, rotate)
	}
	spec, login := p.Source.Spec, p.cfg.OCILogin()
	if login.Host != "" && login.Host == registryOf(spec.URL) && spec.SecretRef != nil {
		p.storeLogin(ctx, p.secretRef(spec.SecretRef.Name), login)
	}
	r := &prereq.Resolver{Lookup: p.lookup} // Flux cannot fetch its own credential from the tree
	access, err := r.Access(ctx, p.Layout.Namespace, spec.SecretRef)
	switch ofCloud := spec.Provider != "" && spec.Provider != sourcev1.GenericOCIProvider; {
	case err != nil:
		p.Evidence.RootArtifact = err
	case p.Source.Kind != sourcev1.OCIRepositoryKind, ofCloud:
		p.Evidence.RootArtifact = state.ErrUntested
	default:
		ref := cmp.Or(spec.Reference, &sourcev1.GitRepositoryRef{})
		artifact := &sourcev1.OCIRepositoryRef{Tag: ref.Tag, SemVer: ref.SemVer}
		p.Evidence.RootArtifact = p.read.FindArtifact(ctx, chart.Origin{URL: spec.URL, Access: access, Artifact: artifact})
	}
	return nil
}

// storeLogin sets the login for one registry in a pull Secret, and keeps those for the others.
func (p *planner) storeLogin(ctx context.Context, ref scan.Ref, login config.OCILogin) {
	type dockerConfig struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	var stored, added dockerConfig
	// These cannot fail, but for a stored config that is not JSON, which no client can use either.
	text, _ := sourcesecret.GenerateDockerConfigJson(login.Host, login.Username, login.Password.Reveal())
	_ = json.Unmarshal(text, &added)
	_ = json.Unmarshal([]byte(p.stored(ctx, ref)[corev1.DockerConfigJsonKey]), &stored)
	merged := dockerConfig{map[string]json.RawMessage{}}
	maps.Copy(merged.Auths, stored.Auths)
	maps.Copy(merged.Auths, added.Auths)
	text, _ = json.Marshal(merged)
	p.setInput(ctx, ref, map[string]string{corev1.DockerConfigJsonKey: string(text)}, false)
}

// rotateLogin plans a new pull Secret for an OCI root.
func (p *planner) rotateLogin(ctx context.Context) error {
	p.Source = p.state.Install.Source
	if err := p.planRootCredential(ctx, true); err != nil {
		return err
	}
	p.compareObjects(ctx)
	if len(p.Changed()) == 0 {
		p.note(finding.CredentialUsable.Failf("no new credential is given for %s", p.Source.Spec.URL).
			Fixf("set FLUXSTRAP_OCI_CREDS to user:password@%s", registryOf(p.Source.Spec.URL)))
	}
	p.Steps.Add(step.Secret, p.applyInputs(p.isInput))
	p.Steps.Add(step.Fetch, step.AwaitFetch(p.watch(false)))
	p.Steps.Add(step.Apply, step.AwaitApply(p.Root, true, nil))
	p.askPermissions(ctx)
	return nil
}

// operatorSteps writes the credential before the instance: the operator starts the sync at once, and a chart's
// health check may wait for it.
func (p *planner) operatorSteps() (steps step.List) {
	w := p.credentialWrites()
	steps.Add(step.Manual, w.manual...)
	steps.Add(step.Repository, p.repositoryWrites(w.host)...)
	steps.Add(step.Components, p.applyInputs(p.isInput))
	steps.Add(step.Secret, w.secret)

	instance := step.Instance{Source: p.Source, Root: p.Root, File: p.Operator.File}
	for _, w := range p.Workloads(p.state, p.Choice) {
		if Replicas(w) > 0 {
			instance.Controllers = append(instance.Controllers, render.Find(p.Wanted(), "Deployment", w.Deployment.Name))
		}
	}
	if p.AppliesDirectly() {
		steps.Add(step.Sync, step.PointOfNoReturn())
		steps.Add(step.Sync, p.installEach()...)
		if p.Operator.Live != nil && p.lacksControllers() {
			steps.Add(step.Sync, step.ReconcileInstance(p.Layout.Namespace))
		}
		steps.Add(step.Sync, instance.AwaitApplied())
	}
	quiet := !steps.Writes() && len(w.retire) == 0
	steps.Add(step.Fetch, step.AwaitFetch(p.watch(quiet)), step.PointOfNoReturn())
	steps.Add(step.Apply, step.AwaitApply(p.Root, p.state.Install.Root != nil, p.prunes()))
	steps.Add(step.Rollout, step.AwaitRollout(p.controllers()))
	if !p.hasSynced() {
		steps.Add(step.Rollout, instance.AwaitReady())
	}
	steps.Add(step.Cleanup, w.retire...)
	return steps
}
