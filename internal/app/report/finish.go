package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Conclude sets the sentence that a successful run ends with.
func (p *Printer) Conclude(format string, args ...any) {
	p.result.Message = clean(fmt.Sprintf(format, args...))
}

// Finish shows how the run ended, and returns its exit code.
func (p *Printer) Finish(ctx context.Context, err error) int {
	if errors.Is(err, ErrMembers) {
		p.sumUp()
	} else {
		p.settle(ctx, err)
	}
	p.write(p.Err, "") // ends a live line
	r := p.document()
	switch {
	case p.output == config.JSON:
		p.encode(r)
	case p.output == config.JUnit:
		_, _ = io.WriteString(p.Out, r.junit()) // there is nowhere to report a closed stream
	case p.output == config.Prometheus:
		p.writeMetrics(time.Now())
	case r.Message != "":
		p.print("", bold(r.Message))
		if failures := r.Findings.Failures(); len(failures) > 0 {
			p.print(faint("To learn more, run: fluxstrap explain " + string(failures[0].ID)))
		}
	}
	if p.job != nil {
		p.tellJob(r)
	}
	return r.ExitCode
}

// settle sets the outcome and the closing sentence.
func (p *Printer) settle(ctx context.Context, err error) {
	r := &p.result
	r.Outcome, r.ExitCode = outcomeOf(ctx, err)
	if err != nil && !slices.Contains([]Outcome{Interrupted, Waiting, Skipped}, r.Outcome) {
		p.explain(err)
	}
	switch {
	case r.isVerdict():
		r.Message = r.verdict()
	case r.Outcome == Refused && len(r.Changes) == 0:
		r.Message = "Nothing was changed."
	case r.Outcome == Refused:
		r.Message = "All changes were undone."
	case r.Outcome == NotSyncing:
		failure, _ := errors.AsType[*finding.NotSyncing](err)
		r.Message = r.whatFailed(failure.Cause.ID)
	case r.Outcome == Done:
		r.Message = strings.TrimSpace(r.Message + " " + r.failingNodes())
	case r.Outcome == Waiting:
		waiting, _ := errors.AsType[*finding.Waiting](err)
		r.Message = "Waiting for " + clean(waiting.For) + ". Then run the same command again."
	case r.Outcome == Skipped:
		r.Message = clean(err.Error())
	case r.Outcome == Interrupted && len(r.Changes) == 0:
		r.Message = "Interrupted. Nothing was changed."
	case r.Outcome == Interrupted:
		r.Message = "Interrupted after these changes: " + strings.Join(r.Changes, "; ") +
			". Run the same command again to finish."
	}
}

// encode writes one document to stdout.
func (p *Printer) encode(document any) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(document) // our types always encode
	// The escape means the same to a reader of JSON, and nothing to a job's runner.
	_, _ = io.WriteString(p.Out, strings.ReplaceAll(text.String(), oldCommand, `##\u005b`))
}

// explain shows the findings in an error that are not shown yet, and the errors beside them.
func (p *Printer) explain(err error) {
	var findings finding.List
	var others []error
	for _, leaf := range leaves(err) {
		if refusal, ok := errors.AsType[*finding.Refusal](leaf); ok {
			findings = append(findings, refusal.Findings...)
		} else if failure, ok := errors.AsType[*finding.NotSyncing](leaf); ok {
			findings = append(findings, failure.Cause)
		} else if usage, ok := errors.AsType[*config.Error](leaf); ok {
			others = append(others, usage.Problems...)
		} else if !errors.Is(leaf, ErrChanges) && !errors.Is(leaf, ErrDeclined) {
			others = append(others, leaf)
		}
	}
	p.Findings(slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return slices.ContainsFunc(p.result.Findings, func(shown finding.Finding) bool {
			return reflect.DeepEqual(shown, cleanFinding(f))
		})
	}))
	for _, other := range others {
		text := clean(other.Error())
		p.result.Errors = append(p.result.Errors, text)
		cmp.Or(p.fleet, p).remark(bad("error:"), strings.TrimPrefix(p.result.Cluster+": ", ": ")+text)
	}
}
