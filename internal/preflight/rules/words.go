package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// This file has what the findings of several rules say in the same way.

func one(f finding.Finding) finding.List { return finding.List{f} }

func unique[T cmp.Ordered](items []T) []T { return slices.Compact(slices.Sorted(slices.Values(items))) }

func where(o scan.Object) string { return ssautils.FmtUnstructured(o.Unstructured) + " in " + o.File }

func nameOf(o scan.Object) string { return ssautils.FmtUnstructured(o.Unstructured) }

// names lists a few Kustomizations or HelmReleases. It leaves out the kind of a Kustomization, and Flux's namespace.
func names(p *Pass, most int, refs []scan.Ref) string {
	var names []string
	for _, ref := range refs {
		name := strings.TrimPrefix(ref.String(), kustomizev1.KustomizationKind+" ")
		names = append(names, strings.TrimPrefix(name, p.Tree.Root.Kustomization.Namespace+"/"))
	}
	return strings.Join(first(p, most, names), ", ")
}

func first(p *Pass, most int, lines []string) []string {
	if p.Config.Verbose {
		return lines
	}
	return finding.First(most, lines)
}

func isRoot(p *Pass, b scan.Build) bool { return b.Ref() == p.Tree.Root.Ref() }

const sopsKey = "`sops`"

// keyFor returns the config key that supplies a Secret or ConfigMap.
func keyFor(p *Pass, ref scan.Ref) string {
	decrypts := func(b scan.Build) bool {
		d := b.Kustomization.Spec.Decryption
		return d != nil && d.SecretRef != nil && d.SecretRef.Name == ref.Name && b.Ref().Namespace == ref.Namespace
	}
	switch {
	case ref.Kind == "ConfigMap":
		return "`configMaps`"
	case ref.Namespace == p.Tree.Root.Ref().Namespace &&
		(ref.Name == p.Given.AgeSecret || slices.ContainsFunc(p.Tree.Builds(), decrypts)):
		return sopsKey
	}
	return "`secrets`"
}

func cpu(milli int64) string { return fmt.Sprintf("%dm", milli) }

func memory(bytes int64) string { return fmt.Sprintf("%dMi", bytes>>20) }

func tokenFix(p *Pass) string {
	spec := p.Config.Provider.Spec()
	return "set " + spec.TokenVariables[0] + " to a token with " + spec.Needs.Install
}

func accessFix(p *Pass) string {
	const otherwise = "if the Git host gives no other reason, "
	switch {
	case p.Repo.App != nil:
		return otherwise + "give the App the permission Contents: read and write, and accept that on its installation"
	case p.Config.Provider.Has(config.Repositories):
		return otherwise + "give the token's user write access, and use a token with " +
			p.Config.Provider.Spec().Needs.Push
	}
	return otherwise + "give it write access to the repository"
}

func sha256Repository(id finding.ID, repo config.Repo) finding.Finding {
	return id.Failf("%s uses the SHA-256 object format, which Flux cannot read", repo).
		Fixf("use a repository with the SHA-1 object format, which is Git's default")
}

func clusterTokenExpires(date time.Time) finding.Finding {
	return finding.TokenExpiry.Warnf("the cluster's token expires on %s", date.Format(time.DateOnly))
}

// expiryNotice is how long before a token expires the checks warn of it.
const expiryNotice = 30 * 24 * time.Hour

func removeFieldCommand(kind string, o metav1.Object, field string) string {
	return fmt.Sprintf(`kubectl -n %s patch %s %s --type json -p '[{"op":"remove","path":"/%s"}]'`,
		o.GetNamespace(), strings.ToLower(kind), o.GetName(), strings.ReplaceAll(field, ".", "/"))
}

func otherTarget(p *Pass, path string) finding.Finding {
	return finding.SyncTarget.Failf("the cluster syncs from a different repository, "+
		"branch or path than you specified").
		With("current:   "+followed(p),
			fmt.Sprintf("requested: %s %s %s", p.Target.Repo, p.Target.Branch, render.Dotted(path)))
}

func followed(p *Pass) string {
	text := "no source"
	if source := p.Install.Source; p.Install.FromGit() {
		text = source.Spec.URL + " " + cmp.Or(render.Pin(source), render.Branch(source))
	} else if source != nil {
		text = source.Kind + " " + source.Spec.URL
	}
	if p.Install.Root != nil {
		text += " " + render.Dotted(render.Path(p.Install.Root))
	}
	return text
}

func deletionLines(most int, deletions []impact.Deletion) (lines []string) {
	for _, d := range deletions {
		lines = append(lines, d.Explain())
	}
	return finding.First(most, lines)
}

func unknownChanges(p *Pass, id finding.ID, changes []impact.Unknown) finding.List {
	if len(changes) == 0 {
		return nil
	}
	var lines []string
	for _, change := range changes {
		lines = append(lines, change.String())
	}
	return one(id.
		Unknownf("it is not known what Flux changes or deletes in %s", finding.Count(len(lines), "changed part")).
		With(first(p, 10, lines)...))
}
