package report

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/envsubst"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/step"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/step/trace"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// showEverything gives a text to each method of the Printer that takes any.
func showEverything(t *testing.T, p *Printer, text string) error {
	for _, kind := range []finding.EventKind{finding.Started, finding.Changed, finding.Noted} {
		p.Progress(finding.Event{Kind: kind, Text: text})
	}
	_, _ = p.Ask(t.Context(), text, text, text) // nobody answers
	_ = p.Confirm(t.Context(), text)
	p.Target(Target{Context: text, Namespace: text, Repository: text, Branch: text, Path: text, Flux: text})
	failure := finding.SyncApply.Failf("invalid %s", text).With(text).Fixf("correct %s", text)
	p.Findings(finding.List{failure, finding.PlanDeletes.Warnf("%s", text)})
	p.Plan(&plan.Plan{Steps: step.List{
		step.Push(step.Commit{Base: &gitrepo.Snapshot{}, Edits: gitrepo.Edits{"a.yaml": []byte(text + "\n")}}),
		{Changes: []step.Change{{Action: "prune", Subject: text, Details: []string{text}}}},
	}}, true)
	named := object.ObjMetadata{Name: text}
	p.Comparison(&model.Change{
		Deletions:   []model.Deletion{{Deletion: impact.Deletion{ID: named, Via: []object.ObjMetadata{named}}}},
		Differences: []model.Difference{{Name: text, Release: text, After: &unstructured.Unstructured{Object: map[string]any{"a": text}}}},
	}, true)
	p.Diffs()
	p.Probe(verify.Result{Kind: config.CommitProbe, Reason: text, Hops: diagnose.Timings{{Name: "push"}}}, true)
	child := &diagnose.Node{Kind: "HelmRelease", Name: text, Health: diagnose.Failed, Message: text}
	p.Tree(diagnose.Diagnosis{
		Tree:   diagnose.Tree{{Kind: "Kustomization", Name: text, Health: diagnose.Healthy, Dependents: diagnose.Tree{child}}},
		Owners: []*trace.Node{{Kind: "Deployment", Name: "web", Problem: text}},
	})
	p.Images([]sizing.Image{{Name: text, Upstream: text}})
	p.PullRequest(PullRequest{URL: text, Branch: text})
	p.PublicKey("ssh-ed25519 AAAA", text)
	p.Conclude("%s", text)
	return errors.Join(&finding.NotSyncing{Cause: failure}, errors.New(text))
}

// everyOutput returns all that a run writes about a text, by the name of the place.
func everyOutput(t *testing.T, format config.Output, fleet bool, value secret.Value, text string) map[string]string {
	var stdout, stderr strings.Builder
	dir := t.TempDir()
	top := New(Streams{In: strings.NewReader(""), Out: &stdout, Err: &stderr}, "verify", config.Run{Output: format})
	top.width, top.job = minWidth, &job{summary: filepath.Join(dir, "summary"), outputs: filepath.Join(dir, "outputs")}
	p := top
	if fleet {
		p = top.Member("staging", 1)
	}
	finding.Progress(p.Progress).Hide([]secret.Value{value})
	err := showEverything(t, p, text)

	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{text: text}}, Message: text}
	bundle := filepath.Join(dir, "bundle")
	logs := map[string][]string{"pod": strings.Split(text, "\n")}
	if err := p.Bundle(bundle, diagnose.State{Events: []*corev1.Event{event}}, logs); err != nil {
		t.Fatal(err)
	}
	proposal := Proposal([]*Printer{p})
	if fleet {
		p.End(t.Context(), err)
		err = ErrMembers
	}
	top.Finish(t.Context(), err)
	return map[string]string{
		"stdout": stdout.String(), "stderr": stderr.String(), "pull request": proposal, "bundle": unzipped(t, bundle),
		"summary": contentOf(t, top.job.summary), "outputs": contentOf(t, top.job.outputs),
	}
}

func unzipped(t *testing.T, file string) string {
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(content))
	if err == nil {
		content, err = io.ReadAll(reader)
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func syntaxError(format config.Output, stdout string) (err error) {
	switch format {
	case config.JSON:
		err = json.Unmarshal([]byte(stdout), &Result{})
	case config.JUnit:
		err = xml.Unmarshal([]byte(stdout), &junitReport{})
	case config.Prometheus:
		_, err = promlint.New(strings.NewReader(stdout)).Lint()
	}
	return err
}

func formats() []config.Output {
	return []config.Output{config.Text, config.JSON, config.JUnit, config.Prometheus}
}

// randomValue joins words of consonants, which no message has by itself.
func randomValue(random *rand.Rand) string {
	const consonants = "bcdfgjkmpqvwxz"
	separators := []string{".", ".", "-", " ", "\n", `"`, `\`, "<", "&", "%", "@", "/", "é", "'"}
	var value strings.Builder
	for word := range 2 + random.IntN(8) {
		if word > 0 {
			value.WriteString(separators[random.IntN(len(separators))])
		}
		for range 8 + random.IntN(5) {
			value.WriteByte(consonants[random.IntN(len(consonants))])
		}
	}
	return value.String()
}

// changed returns a value after one of envsubst's operators, and then one way of quoting.
func changed(t *testing.T, random *rand.Rand, value string) string {
	templates := []string{
		"${V}", "${V/./-}", "${V//./-}", "${V//./}", "${V^^}", "${V^}", "${V,,}", "${V:-x}",
		"${V//./-dot-}", "${V%%.*}", "${V##*.}", "${V:3}", "${V:0:12}", "${V/#b/x}",
	}
	if strings.Contains(value, "\n") { // the parts of a value with several lines come from scan
		templates = templates[:8]
	}
	result, err := envsubst.Eval(templates[random.IntN(len(templates))], func(string) (string, bool) { return value, true })
	if err != nil {
		t.Fatal(err)
	}
	spellings := []string{
		result, strings.ReplaceAll(result, "\n", ""), strconv.Quote(result), strings.ReplaceAll(result, " ", "\n  "),
		url.QueryEscape(value), base64.StdEncoding.EncodeToString([]byte(value)),
	}
	return spellings[random.IntN(len(spellings))]
}

func TestNoOutputContainsAValueFromASecret(t *testing.T) {
	const control = "planted-control"
	words := regexp.MustCompile(`[A-Za-z]{8}`)
	for seed := range uint64(96) {
		random := rand.New(rand.NewPCG(seed, 0))
		value := randomValue(random)
		quoted, format := changed(t, random, value), formats()[seed%4]
		outputs := everyOutput(t, format, seed%8 < 4, secret.Value(value), control+" site."+quoted+"-tls")
		for place, output := range outputs {
			if !strings.Contains(output, control) && (place != "stdout" || format != config.Prometheus) {
				t.Fatalf("seed %d: the text did not reach %s:\n%s", seed, place, output)
			}
			for _, word := range words.FindAllString(quoted, -1) {
				if strings.Contains(output, word) {
					t.Fatalf("seed %d: %q of %q is in %s (%s):\n%s", seed, word, quoted, place, format, output)
				}
			}
		}
		if err := syntaxError(format, outputs["stdout"]); err != nil {
			t.Fatalf("seed %d: the %s is not valid: %v", seed, format, err)
		}
	}
}

func TestAnOrdinaryValueChangesNoOutput(t *testing.T) {
	const text = "Kustomization flux-system/apps in default has 1 error: ready is not true"
	timestamp := regexp.MustCompile(`(?m)^fluxstrap_verify_timestamp.*$`)
	for _, format := range formats() {
		want := everyOutput(t, format, true, "", text)
		for _, value := range []secret.Value{"true", "1", "default", "flux-system", "fail", "sync", "sync.apply"} {
			got := everyOutput(t, format, true, value, text)
			delete(got, "bundle") // it has the time
			for place, output := range got {
				if timestamp.ReplaceAllString(output, "") != timestamp.ReplaceAllString(want[place], "") {
					t.Errorf("%q changes %s (%s):\n%s", value.Reveal(), place, format, output)
				}
			}
		}
	}
}

func TestMaskingKeepsKeysAndStatuses(t *testing.T) {
	for format, kept := range map[config.Output][]string{
		config.JSON:       {`"summary":`, `"outcome": "not-syncing"`, `"action": "prune"`, `"name": "push"`},
		config.JUnit:      {"<testsuite ", "<failure ", `name="sync.apply"`},
		config.Prometheus: {"fluxstrap_verify_success{", `stage="push"`},
	} {
		for _, value := range []secret.Value{"summary", "not-syncing", "prune", "testsuite", "failure", "success", `": "`} {
			stdout := everyOutput(t, format, false, value, "a "+value.Reveal())["stdout"]
			for _, part := range kept {
				if !strings.Contains(stdout, part) || syntaxError(format, stdout) != nil {
					t.Errorf("%q breaks %s in:\n%s", value.Reveal(), part, stdout)
				}
			}
		}
	}
}

func TestANewFieldIsMaskedInACopy(t *testing.T) {
	type name string
	type future struct {
		Name   name
		Nested []*future
		ByName map[string]any
	}
	of := func(text string) future {
		return future{Nested: []*future{{Name: name(text), ByName: map[string]any{text: []string{text}}}}}
	}
	masker, original := newMasker(), of("hunter2")
	masker.Hide("hunter2")
	if got := masked(masker, original); !reflect.DeepEqual(got, of(secret.Mask)) {
		t.Errorf("got %s", fmt.Sprint(*got.Nested[0]))
	}
	if !reflect.DeepEqual(original, of("hunter2")) {
		t.Error("the original was changed")
	}
}

func TestTheBundleHasNoMessageAboutADeletedKustomization(t *testing.T) {
	about := func(name string) *corev1.Event {
		return &corev1.Event{InvolvedObject: corev1.ObjectReference{Kind: "Kustomization", Name: name}, Message: name}
	}
	events := redacted(diagnose.State{
		Kustomizations: []*kustomizev1.Kustomization{{ObjectMeta: metav1.ObjectMeta{Name: "present"}}},
		Events:         []*corev1.Event{about("present"), about("deleted")},
	}).Events
	if events[0].Message != "present" || events[1].Message != secret.Mask {
		t.Errorf("got %q and %q", events[0].Message, events[1].Message)
	}
}
