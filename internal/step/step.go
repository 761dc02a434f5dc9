// Package step defines each write that a run can make, and runs a list of them.
//
// The printed plan, the JSON, the RBAC check, the progress lines and undo all come from that list.
package step

import (
	"context"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
)

// Step is one write, or one wait between writes.
type Step struct {
	Phase Phase
	// Changes are what the plan shows.
	Changes     []Change
	Permissions []kube.Permission
	// Starting and Done are the progress lines. A step with no Done is a wait or a test, and changes nothing.
	Starting, Done string
	Do             func(context.Context, *Run) error
	// Undo takes the step back, also after the step failed. It is nil if the change stays.
	Undo *Step
}

// Phase says when a step runs. Those from Repository to Rollout are the calls that flux2's bootstrap.Run makes.
type Phase int

// The phases, in order.
const (
	// Prepare steps run before a pull request is opened. They save files, or add what the merged commit will need.
	Prepare Phase = iota
	// Manual steps wait for a person, so they run before the Lease is taken.
	Manual
	Repository
	Components
	Secret
	Sync
	Fetch
	Apply
	Rollout
	Cleanup
)

// Place is where a change is made.
type Place int

// The places.
const (
	InCluster Place = iota
	InGit
	OnGitHost
)

// Change is one thing that is done to one file, key or object.
type Change struct {
	Place           Place
	Action, Subject string
	Details         []string
	// Before and After are the content of a file in Git.
	Before, After []byte
}

// Describe returns a change for each object.
func Describe(action string, objects []*unstructured.Unstructured) []Change {
	changes := make([]Change, len(objects))
	for i, object := range objects {
		changes[i] = Change{Action: action, Subject: ssautils.FmtUnstructured(object)}
	}
	return changes
}

// List is the steps of a run, in order.
type List []Step

// Add appends steps to a phase. It leaves out the zero Step, which constructors return when there is nothing to do.
func (l *List) Add(phase Phase, steps ...Step) {
	for _, s := range steps {
		if s.Do != nil {
			s.Phase = phase
			*l = append(*l, s)
		}
	}
}

// In returns the steps of a phase.
func (l List) In(phase Phase) List {
	return slices.DeleteFunc(slices.Clone(l), func(s Step) bool { return s.Phase != phase })
}

// Writes reports whether any step changes something.
func (l List) Writes() bool {
	return slices.ContainsFunc(l, func(s Step) bool { return s.Done != "" })
}

// Changes returns what the steps do.
func (l List) Changes() (changes []Change) {
	for _, s := range l {
		changes = append(changes, s.Changes...)
	}
	return changes
}

// Permissions returns the RBAC permissions that the steps need. Steps that write do so under the Lease.
func (l List) Permissions() (needed []kube.Permission) {
	if l.Writes() {
		needed = cluster.InstallLease().Permissions()
	}
	for _, s := range l {
		needed = append(needed, s.Permissions...)
	}
	return needed
}
