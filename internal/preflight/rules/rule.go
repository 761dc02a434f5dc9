// Package rules has every check that runs before a change, each in a file of its own.
//
// A rule is pure: it reads a Pass, and returns findings. It fails only when the failure is certain, because a false
// refusal costs as much trust as a missed one. Rules do not call each other.
package rules

import (
	"reflect"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// Rule is one thing that can be wrong.
type Rule struct {
	// IDs are those that its findings can have.
	IDs []finding.ID
	// For is the commands that run it. Zero means Check, Install and Doctor.
	For Commands
	// Needs is what it reads. It does not run without that, since another rule has then reported the cause.
	Needs Facts
	Run   func(*Pass) finding.List
}

// Commands is a set of commands.
type Commands uint

// The commands. Install includes its dry run, and preflight.
const (
	Check Commands = 1 << iota
	Install
	Doctor
	Rotate
	Uninstall
	Verify
)

// Facts is a set of the things that a Pass may have.
type Facts uint

// The facts.
const (
	// Tree is the built repository.
	Tree Facts = 1 << iota
	// Cluster and Repository say that the State has these.
	Cluster
	Repository
	// Files says that the run installs a Flux which its own files describe, and Operator that a FluxInstance does.
	Files
	Operator
)

// Catalog has one method for each rule, which returns it. So a rule needs no entry in a list.
type Catalog struct{}

// All returns every rule.
func All() (all []Rule) {
	for _, method := range reflect.ValueOf(Catalog{}).Methods() {
		all = append(all, method.Interface().(func() Rule)())
	}
	return all
}
