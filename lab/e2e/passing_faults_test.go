package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// TestInstallUnderRandomPassingFaults installs while everything around it fails for a time. No seed may fail.
// To repeat one seed, add its name to -run, such as /seed_7$, and set LAB_LONG as it was.
func TestInstallUnderRandomPassingFaults(t *testing.T) {
	t.Parallel()
	for seed := range scaled(2, 40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			faults := drawFaults(seed, scaled(4*time.Second, 25*time.Second))
			t.Logf("seed %d:\n%s", seed, faults)
			w := startWorld(t, cluster.Options{Pace: &faults.pace, DNSDelay: faults.dnsDelay})
			staged := w.stageFaults(faults)

			staged.install("--profile", "minimal", "--auth", faults.auth).probed("commit")

			staged.expectEachFaultHappened()
			w.expect(w.get(workload("app")) != nil, "the workload to be applied")
			w.expect(len(w.log()) == 4, "one commit for Flux and two for the probe, but saw %v", w.log())
			wantedKeys := map[string]int{"deploy-key": 1, "token": 0}[faults.auth]
			w.expect(len(w.keys()) == wantedKeys, "%d deploy keys, but saw %v", wantedKeys, w.keys())
			w.tidy()
		})
	}
}

// passingFaults are the faults of one run.
type passingFaults struct {
	auth     string
	pace     cluster.Pace
	dnsDelay time.Duration
	// webhookBlip starts with the first Deployment that is not a dry run.
	webhookBlip time.Duration
	outages     []apiOutage
	hostErrors  []hostError
}

// apiOutage is a time in which the workstation has no API server.
type apiOutage struct {
	start  outageStart
	count  int
	length time.Duration
	// status is the answer of a load balancer. With 0, connections are reset.
	status int
}

type outageStart string

const (
	atRequest outageStart = "request %d to the API server"
	// afterWrite loses the answer to a write that was carried out.
	afterWrite   outageStart = "the answer to write %d to the API server"
	whileWaiting outageStart = "%d s after the Deployments are applied"
	afterPush    outageStart = "push %d to the Git host"
)

// hostError is the Git host's answer to one request, which is counted from the start of the run.
type hostError struct {
	request, status int
	// carriedOut is set if the host does the work, and only its answer is lost.
	carriedOut bool
}

// seedOfLongOutage is the run that loses the API server for a whole minute. Only LAB_LONG=1 reaches it.
const seedOfLongOutage = 2

// drawFaults returns a seed's faults. No delay or outage is longer than limit, except that of seedOfLongOutage.
func drawFaults(seed int, limit time.Duration) passingFaults {
	random := rand.New(rand.NewPCG(uint64(seed), 2))
	between := func(least, most int) int { return least + random.IntN(most-least+1) }
	duration := func() time.Duration { return time.Duration(between(1, int(limit.Seconds()))) * time.Second }
	faults := passingFaults{
		auth:        pick(random, "deploy-key", "deploy-key", "token"),
		pace:        cluster.Pace{Pull: duration(), FailedPulls: seed % 2, ServiceDelay: duration()},
		dnsDelay:    duration(),
		webhookBlip: duration(),
	}
	for i := range between(1, 2) {
		outage := pick(random,
			apiOutage{start: atRequest, count: between(10, 60)},
			apiOutage{start: afterWrite, count: between(1, 20)},
			apiOutage{start: whileWaiting, count: between(1, 10)},
			apiOutage{start: afterPush, count: between(1, 2)})
		outage.length = duration()
		if (seed+i)%2 == 1 { // The kinds take turns, so that even two seeds have both.
			outage.status = http.StatusServiceUnavailable
		}
		faults.outages = append(faults.outages, outage)
	}
	if seed == seedOfLongOutage {
		faults.outages = []apiOutage{{start: whileWaiting, count: 3, length: time.Minute}}
	}
	// Each error falls in its own range of requests, so that they spread over the run.
	for i := range 3 {
		status := pick(random, http.StatusTooManyRequests, http.StatusInternalServerError,
			http.StatusBadGateway, http.StatusServiceUnavailable)
		faults.hostErrors = append(faults.hostErrors, hostError{
			request: between(6*i+1, 6*i+6), status: status, carriedOut: status == http.StatusBadGateway,
		})
	}
	return faults
}

func (f passingFaults) String() string {
	lines := []string{
		"--auth " + f.auth,
		fmt.Sprintf("a pull takes %s, and %d of them fail", f.pace.Pull, f.pace.FailedPulls),
		fmt.Sprintf("DNS is %s late, and the Service is %s late", f.dnsDelay, f.pace.ServiceDelay),
		fmt.Sprintf("the webhook on Deployments is down for %s", f.webhookBlip),
	}
	for _, outage := range f.outages {
		lines = append(lines, outage.String())
	}
	for _, hostError := range f.hostErrors {
		lines = append(lines, hostError.String())
	}
	return strings.Join(lines, "\n")
}

func (o apiOutage) String() string {
	effect := "resets connections"
	if o.status != 0 {
		effect = fmt.Sprint("answers ", o.status)
	}
	return fmt.Sprintf("the API server %s for %s, from %s", effect, o.length, fmt.Sprintf(string(o.start), o.count))
}

func (e hostError) String() string {
	text := fmt.Sprintf("the Git host answers request %d with %d", e.request, e.status)
	if e.carriedOut {
		text += ", after it has carried it out"
	}
	return text
}
