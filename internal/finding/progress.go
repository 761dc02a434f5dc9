package finding

import "fmt"

// Event is one line of progress.
type Event struct {
	Kind EventKind
	Text string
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
)

// Progress receives events. Stages take one, so that none of them prints.
type Progress func(Event)

// Startf reports work that is under way.
func (p Progress) Startf(format string, args ...any) { p(Event{Started, fmt.Sprintf(format, args...)}) }

// Changef reports a write that has happened.
func (p Progress) Changef(format string, args ...any) {
	p(Event{Changed, fmt.Sprintf(format, args...)})
}

// Notef reports something seen on the way.
func (p Progress) Notef(format string, args ...any) { p(Event{Noted, fmt.Sprintf(format, args...)}) }
