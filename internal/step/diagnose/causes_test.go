package diagnose

import (
	"fmt"
	"strings"
	"testing"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/step/trace"
)

func ready(status metav1.ConditionStatus, reason, message string) []metav1.Condition {
	return []metav1.Condition{{Type: fluxmeta.ReadyCondition, Status: status, Reason: reason, Message: message}}
}

func TestSourceCause(t *testing.T) {
	const github = "ssh://git@github.com/acme/fleet"
	for _, c := range []struct {
		url, message string
		fresh        bool
		says         string
		patience     time.Duration
	}{
		{github, "dial tcp 192.0.2.1:22: i/o timeout", false, "--ssh-hostname ssh.github.com:443", untilTimeout},
		{"ssh://git@ssh.github.com:443/acme/fleet", "dial tcp: connection refused", false, "--auth token", untilTimeout},
		{"https://github.com/acme/fleet", "context deadline exceeded", false, "HTTPS_PROXY", untilTimeout},
		{github, "lookup github.com on 192.0.2.1:53: read udp: i/o timeout", false, "cannot resolve github.com", untilTimeout},
		{github, "ssh: handshake failed: knownhosts: key mismatch", false, "known_hosts", atOnce},
		{github, "ssh: unable to authenticate, attempted methods [none publickey]", false, "rejects", credentialRejected.patience},
		{github, "ssh: unable to authenticate, attempted methods [none publickey]", true, "new credential", time.Minute},
		{github, "failed to configure authentication options: POST https://api.github.com/app/installations/1/access_tokens: 404 Not Found", false, "rejects", credentialRejected.patience},
		{github, "unexpected client error: status code: 503", false, "recovered", untilTimeout},
		{github, "x509: certificate signed by unknown authority", false, "--ca-file", atOnce},
		{github, "x509: certificate has expired or is not yet valid", false, "clock", untilTimeout},
		{github, "something new", false, "something new", untilTimeout},
	} {
		source := &kube.Source{}
		source.Spec.URL, source.Status.Conditions = c.url, ready(metav1.ConditionFalse, "", c.message)
		if got := SourceCause(source, c.fresh)[0]; !strings.Contains(fmt.Sprint(got.Finding), c.says) || got.patience != c.patience {
			t.Errorf("%s: got %v", c.message, got)
		}
	}
}

func TestAPassingFaultOfTheAPIServerIsRiddenOut(t *testing.T) {
	for message, want := range map[string]time.Duration{
		"dry-run failed: http2: client connection lost": untilTimeout, "read: connection reset by peer": untilTimeout,
		"the server has received too many requests and has asked us to try again later": untilTimeout, "spec.replicas: Invalid value": atOnce,
	} {
		k := &kustomizev1.Kustomization{}
		k.Status.Conditions = ready(metav1.ConditionFalse, fluxmeta.ReconciliationFailedReason, message)
		if got := KustomizationCause(k)[0].patience; got != want {
			t.Errorf("%s: got %s", message, got)
		}
	}
}

func TestTree(t *testing.T) {
	node := func(name string, conditions []metav1.Condition, dependsOn ...string) *kustomizev1.Kustomization {
		k := &kustomizev1.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: name}}
		k.Status.Conditions = conditions
		for _, d := range dependsOn {
			k.Spec.DependsOn = append(k.Spec.DependsOn, kustomizev1.DependencyReference{Name: d})
		}
		return k
	}
	fine, waiting := ready(metav1.ConditionTrue, "", ""), ready(metav1.ConditionFalse, fluxmeta.DependencyNotReadyReason, "not ready")
	for want, kustomizations := range map[string][]*kustomizev1.Kustomization{
		"[Kustomization n/db fails, and holds up 2 more]": {
			node("base", fine), node("app", waiting, "base", "db"), node("web", waiting, "app"), node("db", ready(metav1.ConditionFalse, fluxmeta.BuildFailedReason, ""), "base"),
		},
		"[Kustomization n/b fails, and holds up 1 more]": {node("a", waiting, "b"), node("b", waiting, "a")},
		"[Kustomization n/a fails]":                      {node("a", ready(metav1.ConditionFalse, fluxmeta.DependencyNotReadyReason, "dependency 'n/x' not found"), "x")},
		"[]":                                             {node("a", fine), node("b", nil, "a")},
	} {
		tree := State{}.newTree(kustomizations, nil, nil)
		var got []string
		for _, c := range (&Watcher{}).diagnose(tree, trace.Cluster{}).Causes {
			got = append(got, c.Summary)
		}
		if fmt.Sprint(got) != want || len(tree.All()) != len(kustomizations) {
			t.Errorf("got %v of %d nodes, want %s", got, len(tree.All()), want)
		}
	}
}

func TestALaterRequestAnswersOurs(t *testing.T) {
	answered := answers(cluster.Request{Token: "ours", ResourceVersion: "10"})
	for _, c := range []struct {
		version, requested, handled string
		want                        bool
	}{{"9", "earlier", "earlier", false}, {"11", "later", "earlier", false}, {"12", "latest", "later", true}} {
		object := &metav1.ObjectMeta{ResourceVersion: c.version, Annotations: map[string]string{fluxmeta.ReconcileRequestAnnotation: c.requested}}
		if answered(object, c.handled) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
