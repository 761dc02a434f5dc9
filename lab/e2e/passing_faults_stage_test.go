package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// stagedFaults is a world in which the faults of one run happen, each at its moment.
type stagedFaults struct {
	*world
	faults passingFaults
	relay  *traffic.Relay

	mu           sync.Mutex
	counts       map[outageStart]int
	hostRequests int
	blipStart    time.Time
	// current contains the outages that have begun and not ended.
	current []apiOutage
	// happened contains the text of each outage and host error that took place, and what it met.
	happened []string
}

func (w *world) stageFaults(faults passingFaults) *stagedFaults {
	w.Helper()
	kubeconfig, relay, err := w.cluster.RelayedKubeconfig()
	w.check(err)
	w.Cleanup(relay.Close)
	s := &stagedFaults{
		world: w.with("KUBECONFIG=" + kubeconfig), faults: faults, relay: relay, counts: map[outageStart]int{},
	}
	w.check(w.cluster.AddWebhook(w.Context(), cluster.Webhook{
		Name: "policy.example.com", Group: "apps", Resource: "deployments", Review: s.reviewDeployment,
	}))
	w.cluster.Intercept(s.interceptAPI)
	w.cluster.OnWrite(s.onAPIWrite)
	w.host.Intercept(s.interceptHost)
	w.host.OnWrite(func(write traffic.Request) {
		if isPush(write) && write.Status == http.StatusOK {
			s.count(afterPush, write.String())
		}
	})
	w.Cleanup(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.Logf("with %d requests to the Git host, this happened:\n%s", s.hostRequests, strings.Join(s.happened, "\n"))
	})
	return s
}

func (s *stagedFaults) reviewDeployment(request *admissionv1.AdmissionRequest) ([]cluster.PatchOperation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.blipStart.IsZero() && !*request.DryRun {
		s.blipStart = time.Now()
	}
	if !s.blipStart.IsZero() && time.Since(s.blipStart) < s.faults.webhookBlip {
		return nil, errors.New("the webhook is restarting")
	}
	return nil, nil
}

func (s *stagedFaults) interceptAPI(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.count(atRequest, r.Method+" "+r.URL.Path)
		s.mu.Lock()
		current := slices.Clone(s.current)
		s.mu.Unlock()
		if len(current) == 0 {
			next.ServeHTTP(w, r)
			return
		}
		// If the outage resets connections, this answer never arrives.
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	})
}

func (s *stagedFaults) onAPIWrite(write traffic.Request) {
	if write.Status >= http.StatusBadRequest {
		return
	}
	s.count(afterWrite, write.String())
	if !strings.HasSuffix(write.Path, "/deployments/source-controller") {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[whileWaiting]++
	for _, outage := range s.faults.outages {
		if outage.start == whileWaiting && s.counts[whileWaiting] == 1 {
			time.AfterFunc(time.Duration(outage.count)*time.Second, func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.begin(outage, "the wait")
			})
		}
	}
}

// count notes that a request of one kind has come, and begins the outages that are due.
func (s *stagedFaults) count(kind outageStart, request string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[kind]++
	for _, outage := range s.faults.outages {
		if outage.start == kind && outage.count == s.counts[kind] {
			s.begin(outage, request)
		}
	}
}

// begin starts an outage, and schedules its end. The caller has locked mu.
func (s *stagedFaults) begin(outage apiOutage, at string) {
	s.happened = append(s.happened, fmt.Sprintf("%s: %s", outage, at))
	s.current = append(s.current, outage)
	s.relay.Cut(true) // Every outage ends the open watches.
	s.updateRelay()
	time.AfterFunc(outage.length, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.Index(s.current, outage)
		s.current = slices.Delete(s.current, i, i+1)
		s.updateRelay()
	})
}

func (s *stagedFaults) updateRelay() {
	s.relay.Cut(slices.ContainsFunc(s.current, func(outage apiOutage) bool { return outage.status == 0 }))
}

func (s *stagedFaults) interceptHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault, isDue := s.nextHostError(r)
		if !isDue {
			next.ServeHTTP(w, r)
			return
		}
		if fault.carriedOut {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		if fault.status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, http.StatusText(fault.status), fault.status)
	})
}

func (s *stagedFaults) nextHostError(r *http.Request) (hostError, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hostRequests++
	for _, fault := range s.faults.hostErrors {
		if fault.request == s.hostRequests {
			s.happened = append(s.happened, fmt.Sprintf("%s: %s %s", fault, r.Method, r.URL.Path))
			return fault, true
		}
	}
	return hostError{}, false
}

// expectEachFaultHappened keeps the test from passing because a run ended before a fault was due.
func (s *stagedFaults) expectEachFaultHappened() {
	s.Helper()
	s.mu.Lock()
	happened, blipped := len(s.happened), !s.blipStart.IsZero()
	s.mu.Unlock()
	drawn := len(s.faults.outages) + len(s.faults.hostErrors)
	s.expect(happened == drawn, "%d outages and errors of the host, but %d took place", drawn, happened)
	s.expect(blipped, "the webhook to be called")
	pulls := len(s.eventsWithReason("Pulling"))
	s.expect(pulls == 2+s.faults.pace.FailedPulls, "a pull for each image and each failure, but saw %d", pulls)
}
