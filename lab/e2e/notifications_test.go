package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
)

// chat stands in for a chat service.
type chat struct {
	*httptest.Server
	refuses  atomic.Bool
	mu       sync.Mutex
	messages []string
}

func newChat(t *testing.T) *chat {
	t.Helper()
	c := &chat{}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.refuses.Load() {
			http.Error(w, "no_such_channel", http.StatusNotFound)
			return
		}
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.messages = append(c.messages, string(body))
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *chat) count(about string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(kube.Where(c.messages, func(m string) bool { return strings.Contains(m, about) }))
}

func TestAlertsTheWebhookAndCommitStatusesAreProved(t *testing.T) {
	t.Parallel()
	service, shop := newChat(t), func(text string) string { return strings.ReplaceAll(text, "$", "shop") }
	tree := files{path + "/shop.yaml": shop(manifest(ref{"v1", "Namespace", "", "$"}, "") + releaseOf("absent", "suspend: true, "))}
	w := (&world{TB: t}).onCluster(cluster.Options{NewestFlux: true}).withFiles(tree).withPublishedReleases()
	ingress := w.cluster.Ingress(fluxNS)
	t.Cleanup(ingress.Close)
	config := w.write("fluxstrap.yaml", fmt.Sprintf("version: %s\nprofile: standard\ninterval: 1h\nwebhook: {url: %q}\n"+
		"alerts: {type: slack, addressVariable: CHAT}\ncommitStatus: {tokenVariable: STATUS}\n", labrelease.Newest, ingress.URL))
	w = w.with("STATUS=" + w.host.Token)

	w.with("CHAT=not-a-url").install("-f", config).refused("input.variable", "not an http")
	w = w.with("CHAT=" + service.URL + "/services/the-secret-path")
	w.install("-f", config).ok().finds("pass", "notify.alert", "was sent").
		finds("pass", "notify.webhook", "arrived").finds("pass", "notify.status", "has its status")
	w.expect(service.count("fluxstrap-test-alert") > 0, "the test alert in the chat")

	w.step("an ordinary run sends nothing", func(w *world) {
		before := service.count("")
		w.run("verify").ok()
		w.run("install", "-f", config).unchanged()
		w.run("doctor").ok().finds("pass", "notify.webhook")
		w.expect(service.count("") == before, "no more messages")
	})
	w.step("a broken release in another namespace reaches the chat", func(w *world) {
		w.edit(path+"/shop.yaml", "suspend: true, ", "valuesFrom: [{kind: Secret, name: absent}], ")
		w.commit(files{"charts/absent/Chart.yaml": "{apiVersion: v2, name: absent, version: 1.0.0}"})
		w.sync()
		w.await("the alert", func() bool { return service.count("helmrelease/shop.shop") > 0 })
	})
	w.step("a namespace that is not covered is noticed", func(w *world) {
		w.commit(files{path + "/blog.yaml": strings.ReplaceAll(tree[path+"/shop.yaml"], "shop", "blog")})
		w.run("doctor").ok().finds("warn", "notify.coverage", "blog")
		readerIn(w).shell("git clone -q https://github.com/acme/fleet.git clone && cd clone && (fluxstrap check || true)").says("notify.coverage")
	})
	w.step("a Provider that is suspended sends nothing", func(w *world) {
		provider := notification("v1", "Provider", "fluxstrap-alerts")
		w.patch(provider, `{"spec":{"suspend":true}}`)
		defer w.patch(provider, `{"spec":{"suspend":null}}`)
		w.run("verify", "--notifications", "--probe", "passive").exits(4).finds("fail", "notify.alert", "is suspended")
	})
	w.step("each proof fails when its path is cut", func(w *world) {
		service.refuses.Store(true)
		ingress.Close()
		w.patch(secret("fluxstrap-commit-status"), `{"stringData":{"token":"revoked"}}`)
		r := w.run("verify", "--notifications").exits(4).finds("fail", "notify.alert", "did not take").
			finds("fail", "notify.webhook", "failed to connect").finds("fail", "notify.status", "no status", "401")
		r.want(!strings.Contains(r.stdout+r.stderr, "the-secret-path"), "the chat's address to stay secret")
		doctor := w.text("doctor").ok().says("cannot deliver the webhook", "Alert flux-system/fluxstrap-alerts failed to send")
		t.Log(doctor.stdout)
		w.expect(len(w.fluxUIDs()) > 0 && !strings.Contains(fmt.Sprint(w.fluxUIDs()), "test-alert"), "the test's GitRepository to be gone")
	})
	w.step("a webhook that somebody has deleted is noticed, and registered again", func(w *world) {
		w.repo.DeleteHooks()
		w.run("doctor").ok().finds("warn", "notify.webhook", "has no webhook")
		w.run("install", "-f", config, "--verify=false").ok()
		w.expect(len(w.repo.Hooks()) == 1, "the webhook")
	})
}

func TestTheWebhookAndCommitStatusesAreProvedOnGitLab(t *testing.T) {
	t.Parallel()
	w, g := (&world{TB: t}).onCluster(cluster.Options{NewestFlux: true}).onGitLab()
	ingress := w.cluster.Ingress(fluxNS)
	t.Cleanup(ingress.Close)
	config := w.write("fluxstrap.yaml", fmt.Sprintf(`version: %s
components: [source-controller, kustomize-controller, notification-controller]
interval: 1h
webhook: {url: %q}
commitStatus: {tokenVariable: STATUS}
`, labrelease.Newest, ingress.URL))
	w = w.withPublishedReleases().with("STATUS=" + g.Token)

	w.install("-f", config).ok().finds("pass", "notify.webhook", "arrived").finds("pass", "notify.status", "has its status")
	ingress.Close()
	w.patch(secret("fluxstrap-commit-status"), `{"stringData":{"token":"revoked"}}`)
	w.run("verify", "--notifications").exits(4).finds("fail", "notify.webhook").finds("fail", "notify.status", "401")
}
