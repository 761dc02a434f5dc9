package report

import (
	"cmp"
	"io"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// Expiry has the times at which tokens expire. Zero is never, or not known.
type Expiry struct {
	// Cluster is the token that Flux fetches with. Caller is the one that fluxstrap was given.
	Cluster, Caller time.Time
}

// Expiry notes when the tokens expire, for the metrics.
func (p *Printer) Expiry(expiry Expiry) { p.result.expiry = expiry }

type gauge struct{ *dto.MetricFamily }

func newGauge(name, help string) gauge {
	return gauge{&dto.MetricFamily{Name: new("fluxstrap_" + name), Help: &help, Type: dto.MetricType_GAUGE.Enum()}}
}

// set adds a sample for one cluster. The labels are names and values in turn.
func (g gauge) set(r *Result, value float64, labels ...string) {
	sample := &dto.Metric{Gauge: &dto.Gauge{Value: &value}}
	labels = append([]string{"target", cmp.Or(r.Cluster, cmp.Or(r.Target, &Target{}).Context)}, labels...)
	for i := 0; i < len(labels); i += 2 {
		sample.Label = append(sample.Label, &dto.LabelPair{Name: &labels[i], Value: &labels[i+1]})
	}
	g.Metric = append(g.Metric, sample)
}

// writeMetrics writes the result of verify in Prometheus's text format.
// The samples have no timestamps of their own, because the textfile collector and the Pushgateway reject those.
func (p *Printer) writeMetrics(now time.Time) {
	success := newGauge("verify_success", "Whether the smoke test passed (1) or not (0).")
	finished := newGauge("verify_timestamp_seconds", "When the smoke test ended, in Unix time.")
	stages := newGauge("verify_stage_duration_seconds", "How long each completed stage of the probe took.")
	failed := newGauge("verify_check_failed", "1 for each check that failed. `fluxstrap explain CHECK` describes it.")
	expiry := newGauge("credential_expiry_timestamp_seconds", "When a token expires, in Unix time.")

	result := p.document()
	runs := result.Clusters
	if runs == nil {
		runs = []*Result{result}
	}
	for _, r := range runs {
		if r.Outcome == Skipped { // it was not tested, so it neither passed nor failed
			continue
		}
		if r.Outcome == Done {
			success.set(r, 1)
		} else {
			success.set(r, 0)
		}
		finished.set(r, float64(now.Unix()))
		if r.Probe != nil {
			for i, name := range stageNames(r.Probe) {
				stages.set(r, r.Probe.Hops[i].Seconds, "probe", string(r.Probe.Kind), "stage", name)
			}
		}
		seen := map[string]bool{}
		for _, f := range r.Findings.Failures() {
			if !seen[string(f.ID)] {
				seen[string(f.ID)] = true
				failed.set(r, 1, "check", string(f.ID))
			}
		}
		if when := r.expiry.Cluster; !when.IsZero() {
			expiry.set(r, float64(when.Unix()), "credential", "cluster")
		}
		if when := r.expiry.Caller; !when.IsZero() {
			expiry.set(r, float64(when.Unix()), "credential", "caller")
		}
	}

	var text strings.Builder
	for _, g := range []gauge{success, finished, stages, failed, expiry} {
		if len(g.Metric) > 0 {
			_, _ = expfmt.MetricFamilyToText(&text, g.MetricFamily) // our own names, into memory
		}
	}
	_, _ = io.WriteString(p.Out, defuse(text.String())) // there is nowhere to report a closed stream
	p.logFailures(runs)
}

// logFailures shows on stderr what the metrics cannot carry, so that a job's log has the cause.
func (p *Printer) logFailures(runs []*Result) {
	log := &Printer{Streams: p.Streams, output: config.Text, job: p.job, secrets: p.secrets}
	log.Out = p.Err
	for _, r := range runs {
		log.Findings(r.Findings.Failures())
		if r.Message != "" {
			log.print(strings.TrimPrefix(r.Cluster+": ", ": ") + r.Message)
		}
	}
}

// stageNames gives each stage a name of its own, since Prometheus rejects two samples with the same labels.
// The commit probe fetches again after the removal. The branch probe ends with a fetch and an apply of the root.
func stageNames(probe *verify.Result) []string {
	again := "-root"
	if probe.Kind == config.CommitProbe {
		again = "-removal"
	}
	names, seen := make([]string, len(probe.Hops)), map[string]bool{}
	for i, hop := range probe.Hops {
		names[i] = hop.Name
		if seen[hop.Name] {
			names[i] += again
		}
		seen[hop.Name] = true
	}
	return names
}
