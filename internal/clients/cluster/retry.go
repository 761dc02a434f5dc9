package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

const (
	// attemptTimeout is a little over the API server's own limit, so it ends only a request that was lost on the way.
	attemptTimeout = 70 * time.Second
	// A request is always tried this often, however long its kind of fault has lasted.
	minAttempts = 3
	firstDelay  = 100 * time.Millisecond
	maxDelay    = 2 * time.Second
	// A fault that has not been seen for this long is over.
	faultGap = 10 * time.Second
)

// A fault is a reason for a failed request that may pass.
type fault struct {
	text string
	// limit is how long requests are repeated. It counts from the first failure of any request.
	limit time.Duration
}

var (
	outage       = fault{"the API server does not answer", 90 * time.Second}
	overload     = fault{"the API server is limiting our requests", 90 * time.Second}
	webhookDown  = fault{"an admission webhook does not answer", time.Minute}
	requestFails = fault{"the API server is up, but a request fails", 8 * time.Second}
)

// A webhook with no Service or with a wrong certificate does not recover by itself.
var deadWebhook = regexp.MustCompile(`service \\"[^"]*" not found|x509:`)

// retrier is the one place that repeats requests to the API server.
//
// It repeats every method. Patches and deletions have the same result the second time, and an update names its
// resourceVersion. A create that took effect although its answer was lost then fails with AlreadyExists.
type retrier struct {
	next http.RoundTripper
	// readyz is the address that tells an outage from one broken resource.
	readyz string
	// timeout shortens each fault's limit.
	timeout  time.Duration
	progress finding.Progress

	mu sync.Mutex
	// reached says that the server has answered once. Until then, a failed connection most likely has a wrong address.
	reached bool
	// down is the error of the present outage, if there is one.
	down    error
	periods map[fault]*period
}

// period is the time during which a fault has been seen.
type period struct {
	first, last time.Time
	noted       bool
}

func (r *retrier) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	for attempt, delay := 1, firstDelay; ; attempt, delay = attempt+1, min(2*delay, maxDelay) {
		started := time.Now()
		response, err := r.try(request, attempt)
		if ctx.Err() != nil {
			return response, err
		}
		f := r.faultOf(request, response, err)
		withinLimit := r.record(f, started, err)
		if f == nil || !withinLimit && attempt >= minAttempts {
			return response, err
		}
		select {
		case <-ctx.Done():
			return response, err
		case <-time.After(delay):
		}
	}
}

// try sends the request once. Unless it starts a watch, it reads the whole answer, since that can break off too.
func (r *retrier) try(request *http.Request, attempt int) (response *http.Response, err error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	defer time.AfterFunc(attemptTimeout, func() { cancel(errors.New("the request got no answer")) }).Stop()
	request = request.Clone(ctx)
	if attempt > 1 && request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	response, err = r.next.RoundTrip(request)
	if err != nil || !isFailure(response) && request.URL.Query().Has("watch") {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	if err != nil {
		return nil, err
	}
	response.Body = readBody{bytes.NewReader(body), body}
	return response, nil
}

func isFailure(response *http.Response) bool {
	return response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests
}

// readBody is a body that has been read into memory.
type readBody struct {
	io.Reader
	content []byte
}

func (readBody) Close() error { return nil }

// faultOf returns nil if the result is final.
func (r *retrier) faultOf(request *http.Request, response *http.Response, err error) *fault {
	if err != nil {
		if !r.wasReached() && !isBrokenConnection(err) {
			return nil
		}
		return &outage
	}
	if !isFailure(response) {
		return nil
	}
	body, _ := response.Body.(readBody)
	byWebhook := bytes.Contains(body.content, []byte("failed calling webhook"))
	switch {
	case byWebhook && deadWebhook.Match(body.content):
		return nil
	case byWebhook:
		return &webhookDown
	case response.StatusCode == http.StatusTooManyRequests:
		return &overload
	case r.serverIsReady(request):
		return &requestFails
	}
	return &outage
}

// isBrokenConnection reports whether a connection was made and then lost.
func isBrokenConnection(err error) bool {
	operation, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || ok && operation.Op == "read"
}

func (r *retrier) serverIsReady(failed *http.Request) bool {
	request, err := http.NewRequestWithContext(failed.Context(), http.MethodGet, r.readyz, nil)
	if err != nil {
		return false
	}
	request.Header = failed.Header
	response, err := r.try(request, 1)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return !isFailure(response)
}

// record notes the result of an attempt, and reports whether its fault is still within its limit.
func (r *retrier) record(f *fault, started time.Time, err error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reached = r.reached || err == nil
	r.down = nil
	if f == nil {
		return false
	}
	if *f == outage {
		r.down = errors.New(f.text)
		if err != nil {
			r.down = fmt.Errorf("%s: %w", f.text, err)
		}
	}
	p := r.periods[*f]
	if p == nil || started.Sub(p.last) > faultGap {
		p = &period{first: started}
		r.periods[*f] = p
	}
	p.last = time.Now()
	age, limit := p.last.Sub(p.first), min(f.limit, r.timeout)
	if age >= time.Second && !p.noted && r.progress != nil {
		p.noted = true
		r.progress.Notef("%s; trying again", f.text)
	}
	return age < limit
}

func (r *retrier) wasReached() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reached
}

// outage returns an error while the API server does not answer.
func (r *retrier) outage() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down == nil || time.Since(r.periods[outage].last) > faultGap { // no request may be left to see it end
		return nil
	}
	return r.down
}
