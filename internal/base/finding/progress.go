package finding

import (
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// Event is one line of progress.
type Event struct {
	Kind EventKind
	Text string
	// Secrets is set only for SecretsRead.
	Secrets []secret.Value
}

// EventKind says what an Event means to the person watching.
type EventKind int

const (
	// Started is work that is under way.
	Started EventKind = iota
	// Changed is a write that has happened. An interrupted run lists these.
	Changed
	// Noted is something seen on the way, such as a problem that may be temporary.
	Noted
	// SecretsRead shows nothing. It has values that must be masked in all later output.
	SecretsRead
)

// Progress receives events. Stages take one, so that none of them prints.
type Progress func(Event)

// Startf reports work that is under way.
func (p Progress) Startf(format string, args ...any) {
	p(Event{Kind: Started, Text: fmt.Sprintf(format, args...)})
}

// Changef reports a write that has happened.
func (p Progress) Changef(format string, args ...any) {
	p(Event{Kind: Changed, Text: fmt.Sprintf(format, args...)})
}

// Notef reports something seen on the way.
func (p Progress) Notef(format string, args ...any) {
	p(Event{Kind: Noted, Text: fmt.Sprintf(format, args...)})
}

// Hide reports values of Secrets that later messages may quote.
func (p Progress) Hide(values []secret.Value) {
	if len(values) > 0 {
		p(Event{Kind: SecretsRead, Secrets: values})
	}
}
