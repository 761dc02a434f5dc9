package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// Streams are a process's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

func isTerminal[T any](stream T) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Printer shows one run.
type Printer struct {
	Streams
	output  config.Output
	verbose bool
	// live says that one line of progress is written over and over.
	live bool
	// job is nil outside GitHub Actions.
	job *job

	mu      sync.Mutex
	pending bool // a live line is on the screen
	result  Result

	// fleet is the Printer that a Member shows through, and held what it has yet to show.
	fleet *Printer
	held  strings.Builder
}

// New returns a Printer for one run of a command.
func New(streams Streams, command string, run config.Run) *Printer {
	return &Printer{
		Streams: streams, output: cmp.Or(run.Output, config.Text), verbose: run.Verbose,
		live:   isTerminal(streams.Err) && os.Getenv("NO_COLOR") == "",
		job:    findJob(streams),
		result: newResult(command),
	}
}

// clean makes text from a cluster, a repository or a server safe to show, on one line.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, secret.Redact(strings.TrimRight(ansi.Strip(text), "\r\n")))
}

func cleanAll(lines []string) []string {
	var cleaned []string
	for _, text := range lines {
		for line := range strings.Lines(secret.Redact(text)) {
			cleaned = append(cleaned, clean(line))
		}
	}
	return cleaned
}

// Styles. lipgloss drops them where the stream is no terminal, or NO_COLOR is set.
func good(text string) string  { return lipgloss.NewStyle().Foreground(lipgloss.Green).Render(text) }
func risky(text string) string { return lipgloss.NewStyle().Foreground(lipgloss.Yellow).Render(text) }
func bad(text string) string   { return lipgloss.NewStyle().Foreground(lipgloss.Red).Render(text) }
func faint(text string) string { return lipgloss.NewStyle().Faint(true).Render(text) }
func bold(text string) string  { return lipgloss.NewStyle().Bold(true).Render(text) }

// print writes lines of the result, unless the result is one document.
func (p *Printer) print(lines ...string) {
	switch text := strings.Join(lines, "\n") + "\n"; {
	case p.output != config.Text:
	case p.fleet != nil:
		p.held.WriteString(text)
	default:
		p.write(p.Out, text)
	}
}

func (p *Printer) write(to io.Writer, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending {
		_, _ = io.WriteString(p.Err, "\r"+ansi.EraseEntireLine)
	}
	p.pending = false
	if p.job != nil {
		text = defuse(text)
	}
	_, _ = lipgloss.Fprint(to, text) // there is nowhere to report a closed stream
}

// Progress shows an event. It may be called from several goroutines.
func (p *Printer) Progress(event finding.Event) {
	text := clean(event.Text)
	if p.announce(event.Kind, text); event.Kind == finding.Changed {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.result.Changes = append(p.result.Changes, text)
	}
}

func (p *Printer) announce(kind finding.EventKind, text string) {
	switch {
	case p.fleet != nil:
		p.fleet.announce(kind, p.result.Cluster+": "+text)
	case kind == finding.Noted:
		p.write(p.Err, risky("!")+" "+text+"\n")
	case kind == finding.Changed:
		p.write(p.Err, good("·")+" "+text+"\n")
	case p.live:
		p.write(p.Err, faint("… "+ansi.Truncate(text, 70, "")))
	default:
		p.write(p.Err, "… "+text+"\n")
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = p.live && kind == finding.Started
}

// Anew forgets the findings of a plan that is about to be made again.
func (p *Printer) Anew() { p.result.Findings = finding.List{} }

// PullRequest notes where the run's commit waits.
func (p *Printer) PullRequest(request PullRequest) {
	request.URL = clean(request.URL)
	p.result.PullRequest = &request
}

// PublicKey shows a key for a person to register, on a line of its own to copy from.
func (p *Printer) PublicKey(key, instruction string) {
	p.result.PublicKey = clean(key)
	if p.print(bold(clean(instruction)), "", p.result.PublicKey); p.output != config.Text || p.fleet != nil {
		p.announce(finding.Noted, clean(instruction+" "+key)) // a run that waits has shown no result yet
	}
}

// Conclude sets the sentence that a successful run ends with.
func (p *Printer) Conclude(format string, args ...any) {
	p.result.Message = clean(fmt.Sprintf(format, args...))
}

// Finish shows how the run ended, and returns its exit code.
func (p *Printer) Finish(ctx context.Context, err error) int {
	r := &p.result
	if errors.Is(err, ErrMembers) {
		p.sumUp()
	} else {
		p.settle(ctx, err)
	}
	p.write(p.Err, "") // ends a live line
	switch {
	case p.output == config.JSON:
		p.encode(r)
	case p.output == config.JUnit:
		_, _ = io.WriteString(p.Out, r.junit()) // there is nowhere to report a closed stream
	case r.Message != "":
		p.print("", bold(r.Message))
	}
	if p.job != nil {
		p.tellJob()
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
	case r.Outcome == Refused && len(r.Changes) == 0:
		r.Message = "Nothing was changed."
	case r.Outcome == Refused:
		r.Message = "Nothing is left changed."
	case r.Outcome == NotSyncing:
		r.Message = "Flux is not syncing."
	case r.Outcome == Waiting:
		waiting, _ := errors.AsType[*finding.Waiting](err)
		r.Message = "Waiting for " + clean(waiting.For) + " (then run the same command again)."
	case r.Outcome == Skipped:
		r.Message = clean(err.Error())
	case r.Outcome == Interrupted && len(r.Changes) == 0:
		r.Message = "Interrupted. Nothing was changed."
	case r.Outcome == Interrupted:
		r.Message = "Interrupted after: " + strings.Join(r.Changes, "; ") + ". Run the same command again to finish."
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
		return slices.ContainsFunc(p.result.Findings, func(shown finding.Finding) bool { return reflect.DeepEqual(shown, cleanFinding(f)) })
	}))
	for _, other := range others {
		p.result.Errors = append(p.result.Errors, clean(other.Error()))
		cmp.Or(p.fleet, p).write(p.Err, bad("error:")+" "+strings.TrimPrefix(p.result.Cluster+": ", ": ")+clean(other.Error())+"\n")
	}
}
