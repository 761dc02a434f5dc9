package main

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// event is a request as its server saw it, or a piece of the tool's output. Times count from the tool's start.
type event struct {
	start, end time.Duration
	text       string
	request    bool
}

func (e event) String() string {
	if !e.request {
		return fmt.Sprintf("%7.3f         %s", e.start.Seconds(), strings.TrimSpace(e.text))
	}
	return fmt.Sprintf("%7.3f %+7.3f     %s", e.start.Seconds(), (e.end - e.start).Seconds(), e.text)
}

// timeline collects the events of one run.
type timeline struct {
	start  time.Time
	mu     sync.Mutex
	events []event
}

func (l *timeline) add(e event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.end = time.Since(l.start)
	l.events = append(l.events, e)
}

func (l *timeline) Write(output []byte) (int, error) {
	l.add(event{start: time.Since(l.start), text: string(output)})
	return len(output), nil
}

func (l *timeline) record(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := event{start: time.Since(l.start), text: r.Method + " " + r.URL.RequestURI(), request: true}
		if r.URL.Query().Has("watch") { // its answer starts at once, and never ends
			l.add(e)
		} else {
			defer l.add(e)
		}
		next.ServeHTTP(w, r)
	})
}

// finish returns the events in the order of their start, and the output.
func (l *timeline) finish() ([]event, string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var output strings.Builder
	for _, e := range l.events {
		if !e.request {
			output.WriteString(e.text)
		}
	}
	return slices.SortedStableFunc(slices.Values(l.events),
		func(a, b event) int { return cmp.Compare(a.start, b.start) }), output.String()
}

// serial returns the length of the longest chain of requests in which each was sent after the answer to the one before
// had arrived.
func serial(requests []event, roundTrip time.Duration) (length int) {
	var free time.Duration
	for _, r := range slices.SortedFunc(slices.Values(requests),
		func(a, b event) int { return cmp.Compare(a.end, b.end) }) {
		if r.start >= free {
			length, free = length+1, r.end+roundTrip
		}
	}
	return length
}
