package rules

import (
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/behaviour"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/startup"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Pass is what the rules read in one run.
type Pass struct {
	Command Commands
	Config  *config.Config
	// State and Plan are nil for check. Plan is nil for verify too.
	*state.State
	Plan *plan.Plan
	// Notes are what planning had to say.
	Notes finding.List
	// MissingAccess is the status of a missing permission to write. A run that will write nothing passes without it.
	MissingAccess finding.Status

	// Tree is nil if the repository could not be built. The four fields after it are then empty.
	Tree        *model.Tree
	Places      model.Places
	Definitions scan.Definitions
	// Suspended has the Kustomizations that Git suspends, and those that only they apply.
	Suspended map[scan.Ref]bool
	// Given is what the config supplies before Flux starts.
	Given startup.Given

	// Prerequisites are those of the config, as far as the files describe them.
	Prerequisites []*prereq.Prerequisite
	// Change is nil unless check compares with a base commit.
	Change *model.Change
	// Versions are those of an upgrade, and Effects are what it does differently in this cluster.
	Versions behaviour.Versions
	Effects  []behaviour.Effect
}

// HasCluster reports whether the command has a cluster. Only the root Kustomization can then fail a check:
// Flux stalls on it, while a broken child leaves the rest working.
func (p *Pass) HasCluster() bool { return p.State != nil }

// Certainty says how sure a fault in a Kustomization is, and how far it reaches.
type Certainty int

// The certainties.
const (
	// Possible is a fault that the files do not prove, or one that stops nothing.
	Possible Certainty = iota
	// Shared is certain, and lies between Kustomizations. It does not stop the root Kustomization.
	Shared
	// Certain stops its Kustomization.
	Certain
)

// Severity returns the status of a fault in a build.
func (p *Pass) Severity(b scan.Build, c Certainty) finding.Status {
	switch {
	case c == Possible, !p.HasCluster() && p.Suspended[b.Ref()]:
		return finding.Warn
	case p.HasCluster() && (c == Shared || !isRoot(p, b)):
		return finding.Warn
	}
	return finding.Fail
}

// Place is a line of a file in the repository. Line is 0 if it is not known.
type Place struct {
	File string
	Line int
}

// String writes a place as editors read it.
func (at Place) String() string {
	if at.Line == 0 {
		return at.File
	}
	return fmt.Sprintf("%s:%d", at.File, at.Line)
}

// Located is an object or the Kustomization of a build.
type Located interface {
	Ref() scan.Ref
	Origin() string
}

// Field returns the place of an object's field, such as spec.ports[0].name, or else that of its nearest parent.
func (p *Pass) Field(o Located, field string) Place {
	return Place{o.Origin(), p.Places.OfField(o.Origin(), o.Ref(), field)}
}

// Report gives a finding about a build its severity, its file and its line.
func (p *Pass) Report(b scan.Build, at Place, c Certainty, f finding.Finding) finding.Finding {
	f.Status = p.Severity(b, c)
	return f.At(at.File, at.Line)
}
