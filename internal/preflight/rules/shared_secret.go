package rules

import (
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// SharedSecret protects the other objects that use the Git Secret. They would fail with another kind of credential in
// it, or with one for another repository.
func (Catalog) SharedSecret() Rule {
	return Rule{IDs: []finding.ID{finding.CredentialShared}, For: Install, Needs: Repository, Run: sharedSecret}
}

func sharedSecret(p *Pass) finding.List {
	c := p.Plan.Credential
	var users []string
	switch {
	case c.Before == nil:
	case c.After != nil && c.Switches:
		users = creds.OtherUsers(p.State, p.Plan.Source, c.Before.Name)
	case c.Moves && c.Why != "" && creds.Holds(c.Before, c.Auth):
		users = strandedUsers(p, c.Before.Name)
	}
	if users == nil {
		return nil
	}
	return one(finding.CredentialShared.
		Failf("other objects use Secret %s, and would lose their credential", c.Before.Name).With(users...).
		Fixf("give Flux a Secret of its own with --secret-name"))
}

// strandedUsers lists the other sources that use a Secret, and that will not fetch from the target after the run.
func strandedUsers(p *Pass, secretName string) []string {
	var moving []string
	for _, o := range p.Tree.Objects() {
		if url, _, _ := unstructured.NestedString(o.Object, "spec", "url"); p.Target.Is(url) {
			moving = append(moving, ssautils.FmtUnstructured(o.Unstructured))
		}
	}
	return kube.Where(creds.OtherUsers(p.State, p.Plan.Source, secretName),
		func(user string) bool { return !slices.Contains(moving, user) })
}
