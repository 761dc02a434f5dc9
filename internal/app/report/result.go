// Package report shows results and progress. No other package prints.
//
// Results go to stdout: as text while they come, or as one JSON document at the end. Progress goes to stderr.
package report

import (
	"context"
	"errors"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/step/trace"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// Result is the JSON document. Its fields are public: they may be added to, never changed.
type Result struct {
	Command  string         `json:"command"`
	Outcome  Outcome        `json:"outcome"`
	ExitCode int            `json:"exitCode"`
	Message  string         `json:"message,omitempty"`
	Errors   []string       `json:"errors,omitempty"`
	Target   *Target        `json:"target,omitempty"`
	Findings finding.List   `json:"findings"`
	Plan     *Plan          `json:"plan,omitempty"`
	Changes  []string       `json:"changes"`
	Probe    *verify.Result `json:"probe,omitempty"`
	Tree     diagnose.Tree  `json:"tree,omitempty"`
	Owners   []*trace.Node  `json:"owners,omitempty"`
	Profiles []sizing.Offer `json:"profiles,omitempty"`
	Images   []sizing.Image `json:"images,omitempty"`

	Comparison *Comparison `json:"comparison,omitempty"`

	// PullRequest and PublicKey are what a person is to merge or to register.
	PullRequest *PullRequest `json:"pullRequest,omitempty"`
	PublicKey   string       `json:"publicKey,omitempty"`

	// Clusters contains a Result for each cluster of a fleet, with its name and wave.
	Clusters []*Result `json:"clusters,omitempty"`
	Cluster  string    `json:"cluster,omitempty"`
	Wave     int       `json:"wave,omitempty"`

	expiry     Expiry
	notChecked bool
}

func newResult(command string) Result {
	return Result{Command: command, Findings: finding.List{}, Changes: []string{}}
}

// PullRequest is where a run's commit waits. A host with no API gives it no number or URL.
type PullRequest struct {
	Number int    `json:"number,omitempty"`
	URL    string `json:"url,omitempty"`
	Branch string `json:"branch"`
}

// Target is what a run is about.
type Target struct {
	Context    string `json:"context,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	Nodes      *int   `json:"nodes,omitempty"`
	Namespace  string `json:"namespace"`
	Repository string `json:"repository,omitempty"`
	Branch     string `json:"branch,omitempty"`
	Path       string `json:"path,omitempty"`
	Flux       string `json:"flux,omitempty"`
	// Flux is the version that the run installs, or else FluxRunning.
	FluxRunning string `json:"fluxRunning,omitempty"`
	FluxInGit   string `json:"fluxInGit,omitempty"`
}

// Outcome is how a run ended.
type Outcome string

// The outcomes. Each has its exit code.
const (
	Done        Outcome = "done"
	Unexpected  Outcome = "error"
	BadUsage    Outcome = "usage"
	Refused     Outcome = "refused"
	NotSyncing  Outcome = "not-syncing"
	Waiting     Outcome = "waiting"
	Drifted     Outcome = "changes"
	Skipped     Outcome = "skipped"
	Interrupted Outcome = "interrupted"
)

// Errors that end a run with an outcome of their own.
var (
	ErrChanges  = errors.New("the plan contains changes")
	ErrDeclined = errors.New("declined")
)

// outcomeOf is the one place that turns errors into exit codes.
func outcomeOf(ctx context.Context, err error) (Outcome, int) {
	switch {
	case err == nil:
		return Done, 0
	case ctx.Err() != nil:
		return Interrupted, 130
	case is[*config.Error](err):
		return BadUsage, 2
	case is[*finding.NotSyncing](err):
		return NotSyncing, 4
	case is[*finding.Waiting](err):
		return Waiting, 5
	case errors.Is(err, ErrSkipped):
		return Skipped, 0
	case errors.Is(err, ErrChanges):
		return Drifted, 6
	// A refusal promises that nothing is left changed, which a failed undo beside it would break.
	case errors.Is(err, ErrDeclined), is[*finding.Refusal](err) && len(leaves(err)) == 1:
		return Refused, 3
	}
	return Unexpected, 1
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// leaves takes apart what errors.Join put together.
func leaves(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, e := range joined.Unwrap() {
		all = append(all, leaves(e)...)
	}
	return all
}
