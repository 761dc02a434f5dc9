package githost

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// deliver posts a push event, and returns why that failed. It reaches only 127.0.0.1, and takes any other address
// for one that does not answer.
func deliver(ctx context.Context, address string, headers map[string]string) (failure string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(pushEvent))
	if err != nil || request.URL.Hostname() != loopback.IP {
		return "failed to connect to host"
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := (&http.Client{Timeout: 5 * time.Second}).Do(request)
	if err != nil {
		return "failed to connect to host"
	}
	if _ = response.Body.Close(); response.StatusCode >= http.StatusBadRequest {
		return "Invalid HTTP Response: " + strconv.Itoa(response.StatusCode)
	}
	return ""
}

// pushEvent has no details. A Receiver reads none.
const pushEvent = `{"ref":"refs/heads/main"}`

// deliverHooks signs the event as GitHub does. Only a push over HTTPS calls it.
func (r *Repo) deliverHooks(ctx context.Context) {
	for _, hook := range r.Hooks() {
		mac := hmac.New(sha256.New, []byte(hook.Config.Secret))
		mac.Write([]byte(pushEvent))
		failure := deliver(ctx, hook.Config.URL, map[string]string{
			"X-GitHub-Event": "push", "X-Hub-Signature-256": "sha256=" + hex.EncodeToString(mac.Sum(nil)),
		})
		r.host.mu.Lock()
		if i := slices.IndexFunc(r.hooks, func(other Hook) bool { return other.ID == hook.ID }); i >= 0 {
			r.hooks[i].LastResponse.Status, r.hooks[i].LastResponse.Message = "active", cmp.Or(failure, "OK")
			if failure != "" {
				r.hooks[i].LastResponse.Status = "failed"
			}
		}
		r.host.mu.Unlock()
	}
}

func (g *GitLab) deliverHooks(ctx context.Context, repo *Repo) {
	for _, hook := range g.ProjectHooks(repo) {
		deliver(ctx, hook.URL, map[string]string{"X-Gitlab-Event": "Push Hook", "X-Gitlab-Token": hook.Token})
	}
}
