package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/startup"
)

// This file is the part of the rule Start that is about needs which are met late, or from outside.

func delays(p *Pass, delays []startup.Delay) finding.List {
	var providers, waiting []scan.Ref
	byProvider := map[scan.Ref][]startup.Delay{}
	for _, d := range delays {
		if byProvider[d.Provider] == nil {
			providers = append(providers, d.Provider)
		}
		byProvider[d.Provider] = append(byProvider[d.Provider], d)
		waiting = append(waiting, d.Waiting...)
	}
	var lines []string
	for _, provider := range providers {
		var who []scan.Ref
		for _, d := range byProvider[provider] {
			who = append(who, d.Waiting...)
		}
		earliest, verb := byProvider[provider][0], "creates"
		what := earliest.Need.String()
		if more := len(byProvider[provider]) - 1; more > 0 {
			what += fmt.Sprintf(" (and %d more)", more)
		}
		if earliest.Need.Guessed {
			verb = "may bring"
		}
		lines = append(lines, fmt.Sprintf("%s %s %s, needed by %s", provider, verb, what, names(p, 3, uniqueRefs(who))))
	}
	if lines == nil {
		return nil
	}
	return finding.List{finding.StartDelay.
		Warnf("on an empty cluster, %s may fail at first, and succeed on a retry",
			finding.Count(len(uniqueRefs(waiting)), "Kustomization")).
		With(first(p, 5, lines)...).
		Fixf("add a dependsOn on the Kustomization at the start of each line; " +
			"if a chart brings the CRD, that one also needs wait: true")}
}

func uniqueRefs(refs []scan.Ref) []scan.Ref {
	seen := map[scan.Ref]bool{}
	return slices.DeleteFunc(slices.Clone(refs), func(ref scan.Ref) bool {
		repeated := seen[ref]
		seen[ref] = true
		return repeated
	})
}

// outside lists, once each, what an empty cluster needs and the repository does not create.
func outside(p *Pass, needs []startup.Outside) finding.List {
	findings, mistaken := mistakenNamespaces(p)
	var refs []scan.Ref
	users := map[scan.Ref][]scan.Ref{}
	namespaces := map[scan.Ref][]string{}
	for _, o := range needs {
		if o.Need.Kind == startup.Namespace && slices.Contains(mistaken, o.Need.Ref.Name) {
			continue
		}
		if f, isFault := faultOfNeed(p, o); isFault {
			findings = append(findings, f)
			continue
		}
		ref := scan.Ref{Kind: o.Need.Ref.Kind, Name: o.Need.Ref.Name}
		if o.Need.Kind == startup.CRD {
			ref = scan.Ref{Kind: "the CRDs of", Name: o.Need.Ref.Namespace}
			if o.Need.Helmfile != "" {
				ref.Name += " (from " + o.Need.Helmfile + ")"
			}
		} else if o.Need.Ref.Namespace != "" && !slices.Contains(namespaces[ref], o.Need.Ref.Namespace) {
			namespaces[ref] = append(namespaces[ref], o.Need.Ref.Namespace)
		}
		if users[ref] == nil {
			refs = append(refs, ref)
		}
		users[ref] = append(users[ref], o.Users...)
	}
	var lines []string
	for _, ref := range refs {
		what, key := ref.String(), ""
		if in := namespaces[ref]; in != nil {
			ref := scan.RefTo(ref.Kind, in[0], ref.Name)
			what, key = ref.String(), "; config key "+keyFor(p, ref)
			if len(in) > 1 {
				what += " (also in " + strings.Join(first(p, 2, in[1:]), ", ") + ")"
			}
		}
		lines = append(lines, fmt.Sprintf("%s, for %s%s", what, names(p, 1, uniqueRefs(users[ref])), key))
	}
	if lines == nil {
		return findings
	}
	return append(findings, finding.StartInputs.
		Passf("an empty cluster also needs these objects from outside the repository").With(lines...))
}

// faultOfNeed picks the needs from outside that are more likely a mistake.
func faultOfNeed(p *Pass, o startup.Outside) (f finding.Finding, isFault bool) {
	switch need := o.Need; need.Kind {
	case startup.CRD:
		return finding.BuildKinds.
				Warnf("the root Kustomization contains a %s, and nothing in the repository installs its CRD", need.Ref.Name).
				With("On a cluster that lacks " + need.String() + ", that blocks the whole sync.").
				Fixf("move it to a Kustomization that has dependsOn on the one that installs the CRD, or list a prerequisite"),
			slices.Contains(o.Users, p.Tree.Root.Ref()) && !need.Guessed && need.Helmfile == ""
	case startup.Input:
		meant := meantBy(p, need.Ref)
		return finding.StartInputs.Warnf("nothing in the repository creates %s", need.Ref).
			With("it is needed by "+names(p, 3, uniqueRefs(o.Users))).
			Fixf("correct the name, or add that object to the repository; did you mean %s?", meant), meant != ""
	}
	return f, false
}

// meantBy returns the name that ref is probably a typo of: that of an object which the repository or the config
// creates in the same namespace. It is empty if there is none.
func meantBy(p *Pass, ref scan.Ref) string {
	refs := slices.Clone(p.Given.Objects)
	for _, o := range p.Tree.Objects() {
		refs = append(refs, o.Ref())
	}
	created := map[scan.Ref]bool{}
	for _, other := range refs {
		if other.Namespace == ref.Namespace && other.Name != ref.Name {
			created[other] = true
		}
	}
	return strings.TrimPrefix(similarTo(ref, created), ref.Namespace+"/")
}
