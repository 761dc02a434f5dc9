package cluster

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func answer(status int, body string) roundTripFunc {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func failure(err error) roundTripFunc {
	return func(*http.Request) (*http.Response, error) { return nil, err }
}

func hang(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

func breakOff(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(syscall.ECONNRESET))}, nil
}

// butReady keeps /readyz working.
func butReady(next roundTripFunc) roundTripFunc {
	return func(r *http.Request) (*http.Response, error) {
		if r.URL.Path == "/readyz" {
			return answer(http.StatusOK, "")(r)
		}
		return next(r)
	}
}

// failingFor returns a retrier whose server fails for a time, and then echoes each request's body.
func failingFor(duration time.Duration, fail roundTripFunc) *retrier {
	start := time.Now()
	r := &retrier{readyz: "https://api.test/readyz", timeout: 5 * time.Minute, periods: map[fault]*period{}}
	r.reached = true
	r.next = roundTripFunc(func(request *http.Request) (*http.Response, error) {
		var body []byte
		if request.Body != nil {
			body, _ = io.ReadAll(request.Body)
		}
		if time.Since(start) < duration {
			return fail(request)
		}
		return answer(http.StatusOK, string(body))(request)
	})
	return r
}

func patch(t *testing.T, r *retrier) (succeeded bool) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPatch, "https://api.test/a", strings.NewReader("b"))
	response, err := r.RoundTrip(request)
	if err != nil {
		return false
	}
	body, _ := io.ReadAll(response.Body)
	if len(body) == 0 {
		t.Errorf("the answer with status %d has lost its body", response.StatusCode)
	}
	return response.StatusCode == http.StatusOK && string(body) == "b"
}

func TestHowLongARequestIsRepeated(t *testing.T) {
	const forever = time.Hour
	refused, unavailable := failure(syscall.ECONNREFUSED), answer(http.StatusServiceUnavailable, "unavailable")
	webhook := func(why string) roundTripFunc {
		return butReady(answer(http.StatusInternalServerError, `failed calling webhook \"gate\": `+why))
	}
	for name, c := range map[string]struct {
		fail     roundTripFunc
		lasts    time.Duration
		succeeds bool
		ends     time.Duration
	}{
		"no fault":                      {refused, 0, true, 0},
		"a minute of no connections":    {refused, time.Minute, true, time.Minute},
		"a minute of 503":               {unavailable, time.Minute, true, time.Minute},
		"a minute of 429":               {answer(http.StatusTooManyRequests, "later"), time.Minute, true, time.Minute},
		"a request that is lost":        {hang, time.Minute, true, attemptTimeout},
		"an answer that breaks off":     {breakOff, time.Second, true, time.Second},
		"a server that is gone":         {refused, forever, false, outage.limit},
		"one resource that fails":       {butReady(unavailable), forever, false, requestFails.limit},
		"one resource, for a moment":    {butReady(unavailable), 3 * time.Second, true, 3 * time.Second},
		"a webhook that restarts":       {webhook("no endpoints available"), 45 * time.Second, true, 45 * time.Second},
		"a webhook that never answers":  {webhook("context deadline exceeded"), forever, false, webhookDown.limit},
		"a webhook with no Service":     {webhook(`service \"gate\" not found`), forever, false, 0},
		"a refusal, which is an answer": {answer(http.StatusForbidden, "no"), forever, false, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			succeeded := patch(t, failingFor(c.lasts, c.fail))
			if took := time.Since(start); succeeded != c.succeeds || took < c.ends || took > c.ends+maxDelay {
				t.Errorf("%s: success was %t after %s, want %t after %s", name, succeeded, took, c.succeeds, c.ends)
			}
		})
	}
}

func TestAllRequestsShareOneLimitWithinTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := failingFor(time.Hour, failure(syscall.ECONNREFUSED)), time.Now()
		r.timeout = 20 * time.Second
		for range 10 {
			patch(t, r)
		}
		if took := time.Since(start); took > r.timeout+5*time.Second || !errors.Is(r.outage(), syscall.ECONNREFUSED) {
			t.Errorf("ten requests took %s, and the outage is %v", took, r.outage())
		}
		time.Sleep(time.Hour)
		if !patch(t, r) || r.outage() != nil {
			t.Errorf("after the server came back, the outage is %v", r.outage())
		}
	})
}

func TestAServerThatWasNeverReachedIsNotWaitedFor(t *testing.T) {
	for err, want := range map[error]bool{syscall.ECONNREFUSED: false, io.EOF: true} {
		synctest.Test(t, func(t *testing.T) {
			r := failingFor(time.Second, failure(err))
			r.reached = false
			if got := patch(t, r); got != want {
				t.Errorf("%v: success was %t", err, got)
			}
		})
	}
}
