package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

const passiveFix = "use --probe passive, which pushes nothing and tests only that both controllers work"

// choose picks the strongest probe that is safe, and never a weaker one in silence.
func (p *probe) choose(ctx context.Context) error {
	named := cmp.Or(p.Config.Probe, config.AutoProbe)
	notGit := "the source is of kind " + p.source.Kind + ", so there is no branch to commit to"
	switch {
	case named == config.PassiveProbe:
		p.Kind, p.Reason = named, "chosen with --probe"
	case !p.Install.FromGit() && named == config.AutoProbe && !p.Config.NoReconcile:
		p.Kind, p.Reason = config.PassiveProbe, notGit
	case !p.Install.FromGit():
		return refuse(notGit, passiveFix)
	case p.Repo.Head.Err != nil:
		return refuse("the probe cannot be pushed, because the repository cannot be read",
			"fix the access to the repository, or "+passiveFix)
	case p.Repo.AuthMethod == "":
		return refuse("a token is needed to push the probe, and none was found",
			"set "+p.Config.Provider.TokenVariables()[0]+", or "+passiveFix)
	case p.Repo.PushErr != nil:
		return refuse(string(p.Repo.AuthMethod)+" is not allowed to push the probe: "+p.Repo.PushErr.Error(),
			"give it write access (on GitHub, Contents: read and write); or "+passiveFix)
	default:
		if err := p.chooseCommitOrBranch(ctx); err != nil {
			return err
		}
	}
	lacking, err := p.Kube.MissingPermissions(ctx, p.permissions())
	if len(lacking) > 0 && err == nil {
		return finding.Refuse(finding.ClusterPermissions.Failf("you do not have all the permissions that the %s "+
			"probe needs", p.Kind).
			With(kube.DescribePermissions(lacking)...).
			Fixf("ask for a Role with these permissions in Flux's namespace"))
	}
	return err
}

func (p *probe) chooseCommitOrBranch(ctx context.Context) error {
	// A policy that denies the ConfigMap would stall the root on it.
	configMap, err := ssautils.ReadObject(strings.NewReader(string(p.manifest())))
	if err != nil {
		return err
	}
	if _, err := p.Kube.DryRun(ctx, configMap); kube.Classify(err) == kube.Denied {
		return refuse("the cluster would reject the probe's ConfigMap: "+err.Error(),
			"exempt ConfigMaps with the label "+render.ProbeLabel+", or "+passiveFix)
	}
	if p.Config.Probe == config.BranchProbe {
		p.Kind, p.Reason = config.BranchProbe, "chosen with --probe"
		return nil
	}

	blocker := p.CommitProbeBlocker(ctx, p.source)
	if untrusted := p.author.CheckParent(p.head); blocker == "" && untrusted != nil {
		blocker = untrusted.Error() + ", and a signed commit on top would make Flux apply it"
	}
	if blocker == "" {
		if blocker, err = p.wouldNotArrive(ctx); err != nil {
			return err
		}
	}
	return p.settle(blocker, "a test ConfigMap is pushed, applied and removed, like real commits")
}

// settle takes a commit if it does no harm, and else a branch, unless the user insists on a commit.
func (p *probe) settle(blocker, otherwise string) error {
	switch {
	case blocker == "":
		p.Kind, p.Reason = config.CommitProbe, otherwise
	case p.Config.Probe == config.CommitProbe || p.Config.NoReconcile:
		return finding.Refuse(Unsafe(blocker))
	default:
		p.Kind, p.Reason = config.BranchProbe, blocker
	}
	return nil
}

// Unsafe is the refusal of a commit probe that was asked for.
func Unsafe(blocker string) finding.Finding {
	return finding.ProbeSafe.Failf("a probe commit is not safe here: %s", blocker).
		Fixf("use --probe branch, which does not commit to your branch")
}

// CommitProbeBlocker says what a commit to the source's branch would break, or why Flux would never see it;
// empty for nothing.
func (v *Verifier) CommitProbeBlocker(ctx context.Context, source *sourcev1.GitRepository) string {
	if v.Config.PullRequest {
		return "changes to " + v.Target.Branch + " go through pull requests"
	}
	if !plan.Trusts(ctx, v.Live, source, v.Author) {
		return "the source verifies signatures, and a commit that it does not trust would stop the sync"
	}
	if pin := render.Pin(source); pin != "" {
		return "the source follows " + pin + ", so it would never see a commit"
	}
	if branch := render.Branch(source); branch != v.Target.Branch {
		return "the source follows branch " + branch + ", so it would never see a commit on " + v.Target.Branch
	}
	message := v.Author.Message(addSubject, "[skip ci]")
	for _, rule := range v.Repo.Rules.Value {
		if !rule.Admits(message, v.Author.Signs()) {
			return fmt.Sprintf("branch %s is protected (%s)", v.Target.Branch, rule.Type)
		}
	}
	return chartByRevision(ctx, v.Kube, source)
}

// chartByRevision looks among the HelmCharts, which stand in the source's own namespace,
// and among the HelmReleases too where the caller may, since a new one has no chart yet.
func chartByRevision(ctx context.Context, api *cluster.Client, source *sourcev1.GitRepository) string {
	const consequence = " has reconcileStrategy: Revision, so any commit upgrades its release"
	upgrades := func(strategy, kind, namespace, name string) bool {
		return strategy == sourcev1.ReconcileStrategyRevision && kind == source.Kind && namespace == source.Namespace &&
			name == source.Name
	}
	charts, chartsErr := cluster.List[sourcev1.HelmChart](ctx, api,
		cluster.Selection{Resource: cluster.FluxResource(sourcev1.HelmChartKind), Namespace: source.Namespace})
	for _, c := range charts {
		if upgrades(c.Spec.ReconcileStrategy, c.Spec.SourceRef.Kind, c.Namespace, c.Spec.SourceRef.Name) {
			return "HelmChart " + c.Name + consequence
		}
	}
	releases, releasesErr := cluster.List[helmv2.HelmRelease](ctx, api,
		cluster.Selection{Resource: cluster.FluxResource(helmv2.HelmReleaseKind)})
	for _, r := range releases {
		if c := r.Spec.Chart; c != nil && upgrades(c.Spec.ReconcileStrategy, c.Spec.SourceRef.Kind,
			cmp.Or(c.Spec.SourceRef.Namespace, r.Namespace), c.Spec.SourceRef.Name) {
			return "HelmRelease " + r.Name + consequence
		}
	}
	for _, err := range []error{chartsErr, releasesErr} {
		if err != nil && !apierrors.IsForbidden(err) {
			return "a commit might upgrade a chart, and the charts could not be read: " + err.Error()
		}
	}
	return ""
}

// wouldNotArrive builds the root with the probe in it, as Flux will.
func (p *probe) wouldNotArrive(ctx context.Context) (string, error) {
	if len(p.head.Under(p.layout.Dir())) == 0 {
		return "Git has no " + p.layout.Dir() + "/ to put the probe in", nil
	}
	edits, err := p.addProbe(p.head)
	if err != nil {
		return "the probe cannot be added to kustomization.yaml: " + err.Error(), nil
	}
	if len(p.head.Under(p.layout.Path)) >= desire.ManyObjects {
		p.Progress.Startf("building %s with the probe", render.Dotted(p.layout.Path))
	}
	built, err := model.Load(ctx, p.head.With(edits), model.Root{Kustomization: p.root, Source: p.source},
		model.Inputs{Live: p.Live, SameRepo: p.Target.Is, RootOnly: true})
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(built.Root.Objects, func(o scan.Object) bool {
		return o.GetLabels()[render.ProbeLabel] == p.nonce
	})
	switch {
	case built.Root.Err != nil:
		return "the path would not build with the probe in it: " + built.Root.Err.Error(), nil
	case i < 0 || built.Root.Objects[i].GetNamespace() != p.root.Namespace || p.root.Spec.KubeConfig != nil:
		return "the root Kustomization would not apply a probe in " + p.layout.Dir() + "/ to Flux's namespace", nil
	}
	return "", nil
}

func (p *probe) permissions() []kube.Permission {
	needed, namespace := diagnose.Permissions(p.root), p.root.Namespace
	if p.Kind != config.PassiveProbe {
		needed = slices.Concat(needed, p.lease().Permissions(),
			kube.Permissions("", "configmaps", namespace, "list", "watch"))
	}
	if p.Kind == config.BranchProbe {
		needed = slices.Concat(needed,
			kube.Permissions(sourcev1.GroupVersion.Group, "gitrepositories", p.source.Namespace, "create", "delete"),
			kube.Permissions(kustomizev1.GroupVersion.Group, "kustomizations", namespace, "create", "delete"))
	}
	return needed
}
