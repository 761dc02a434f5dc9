// Package traffic records what passes through one of the lab's servers, and lets a test step in.
package traffic

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
)

// Request is one request that a server received.
type Request struct {
	Method, Path, Query string
	// Write is set for a request that asks for a change, even if it was refused.
	Write bool
	// Status is the answer to a write, once there is one. It stays 0 for reads.
	Status int
}

// String returns the method and the path.
func (r Request) String() string { return r.Method + " " + r.Path }

// Hook is called when a write has been carried out or refused, before its client gets the answer.
type Hook func(Request)

// Middleware wraps a server's handler, to stage a fault.
type Middleware func(next http.Handler) http.Handler

// Recorder keeps a server's requests. Its zero value is ready, and it is safe for concurrent use.
type Recorder struct {
	mu         sync.Mutex
	requests   []*Request
	hook       Hook
	middleware Middleware
}

// Requests returns all requests in the order of their arrival.
func (r *Recorder) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := make([]Request, len(r.requests))
	for i, request := range r.requests {
		requests[i] = *request
	}
	return requests
}

// Writes returns the requests that asked for a change.
func (r *Recorder) Writes() []Request {
	return slices.DeleteFunc(r.Requests(), func(request Request) bool { return !request.Write })
}

// ResetRequests forgets the requests and writes seen so far.
func (r *Recorder) ResetRequests() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = nil
}

// OnWrite sets the hook; nil removes it. Concurrent writes call it concurrently.
func (r *Recorder) OnWrite(hook Hook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hook = hook
}

// Intercept sets the middleware; nil removes it. Requests that it answers itself are recorded too.
// It is applied anew to each request, so any state of its own belongs outside the function.
func (r *Recorder) Intercept(middleware Middleware) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.middleware = middleware
}

// Handler returns server with its requests recorded in r.
func Handler(r *Recorder, isWrite func(*http.Request) bool, server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		entry := &Request{Method: req.Method, Path: req.URL.Path, Query: req.URL.RawQuery, Write: isWrite(req)}
		r.mu.Lock()
		r.requests = append(r.requests, entry)
		middleware := r.middleware
		r.mu.Unlock()

		// Over HTTP/2, a proxy and a client wait for each other if the server refuses a request that is half sent.
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return
		}
		req.Body = io.NopCloser(bytes.NewReader(body))

		next := server
		if middleware != nil {
			next = middleware(server)
		}
		if entry.Write {
			r.serveWrite(w, req, entry, next)
		} else {
			next.ServeHTTP(w, req)
		}
	})
}

// serveWrite holds back the whole answer, since Git sends its headers before a push has landed.
func (r *Recorder) serveWrite(w http.ResponseWriter, req *http.Request, entry *Request, next http.Handler) {
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, req)

	r.mu.Lock()
	entry.Status = answer.Code
	hook := r.hook
	r.mu.Unlock()
	if hook != nil {
		hook(*entry)
	}

	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // The hook may have killed the client.
}
