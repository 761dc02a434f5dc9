package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

func (w *world) pulls() []githost.PullRequest { return must(w.repo.PullRequests(w.Context()))(w) }

func (w *world) merge(number int, style githost.MergeStyle) {
	w.Helper()
	w.check(w.repo.Merge(w.Context(), number, style))
}

// waits wants exit code 5, with nothing written to the cluster.
func (r *result) waits() *result {
	r.Helper()
	return r.exits(5).want(r.Outcome == "waiting" && len(r.clusterWrites) == 0, "no write to the cluster, but saw %v", r.clusterWrites)
}

// meanwhile runs fluxstrap, and does a person's part once its progress holds the phrase.
func (w *world) meanwhile(phrase string, part func(progress string), args ...string) *result {
	w.Helper()
	watched, shown := *w, make(chan string, 1)
	var progress string
	watched.onProgress = func(text string) {
		if before := progress; !strings.Contains(before, phrase) {
			if progress += text; strings.Contains(progress, phrase) {
				shown <- progress
			}
		}
	}
	return watched.exec(w.command(binary, append(args, "-o", "json", "--timeout", "2m")...), func(*os.Process) {
		w.await("the run to say "+phrase, func() bool { return len(shown) > 0 })
		part(<-shown)
	})
}

func TestPullRequests(t *testing.T) {
	w := newWorld(t)
	w.check(w.repo.Protect(w.Context(), "main", githost.Ruleset))
	w = w.with("FLUXSTRAP_PULL_REQUEST=true", "FLUXSTRAP_PROFILE=minimal")
	var branch string
	proposed := func(w *world) files { return must(w.repo.Files(w.Context(), branch))(w) }
	commits := func(w *world) []githost.Commit { return must(w.repo.Log(w.Context(), branch))(w) }

	w.try("a direct push is refused, with the way round", func(w *world) {
		w.install("--pull-request=false").refused("repo.protected", "--pull-request")
	})
	w.try("a token that may not open one leaves no branch", func(w *world) {
		w.withToken(githost.Grant{Kind: githost.FineGrained, Contents: githost.Write, Administration: githost.Write}).
			install().exits(3).finds("fail", "repo.pull-request", "Pull requests: read and write")
		w.expect(len(must(w.repo.Branches(w.Context()))(w)) == 1, "no branch but main")
	})
	w.step("the request holds the plan, and nothing else is done", func(w *world) {
		head := w.head()
		r := w.install("--size", "small", "--commit-message-appendix", "[skip ci] see the wiki").waits()
		pulls := w.pulls()
		r.want(len(pulls) == 1 && r.PullRequest.Number == pulls[0].Number && strings.Contains(r.Message, r.PullRequest.URL), "one request, and its URL")
		branch = r.PullRequest.Branch
		w.expect(containsAll(pulls[0].Body, []string{"create " + folder + "gotk-sync.yaml", "read-only deploy key", "capacity.fit"}), "the plan in %s", pulls[0].Body)
		message := commits(w)[0].Message
		w.expect(!strings.Contains(message, "skip ci") && strings.Contains(message, "see the wiki"), "a commit that starts the checks: %s", message)
		w.expect(w.head() == head && len(w.keys()) == 0, "no commit on main, and no key")
	})
	w.try("the same run leaves it alone, though main has moved", func(w *world) {
		w.commit(files{"README.md": "# moved\n"})
		w.install("--size", "small", "--commit-message-appendix", "[skip ci] see the wiki").waits().wroteNothing()
	})
	w.step("another plan replaces the one commit", func(w *world) {
		w.install().waits()
		w.expect(len(w.pulls()) == 1 && commits(w)[1].SHA == w.head(), "the same request, on the new main")
		w.expect(proposed(w)[folder+"fluxstrap-size.yaml"] == "" && !strings.Contains(w.pulls()[0].Body, "fluxstrap-size.yaml"), "the earlier plan to be gone")
	})
	w.step("a reviewer's commit stays", func(w *world) {
		theirs := must(w.repo.Commit(w.Context(), branch, githost.Change{Message: "Add a note", Files: files{folder + "NOTES.md": "ours\n"}}))(w)
		w.install("--interval", "2m").waits()
		w.expect(commits(w)[1].SHA == theirs && proposed(w)[folder+"NOTES.md"] != "" && strings.Contains(proposed(w)[folder+"gotk-sync.yaml"], "2m0s"), "ours on top of theirs")
	})
	w.step("after a squash, the next run finishes", func(w *world) {
		w.merge(1, githost.Squash)
		head := w.head()
		w.install("--interval", "2m").probed("branch", "pull requests")
		w.expect(w.head() == head && len(w.keys()) == 1 && w.get(workload("app")) != nil, "the workload, with no commit on main")
	})
	w.try("a Secret that the merge would need is refused, with the steps", func(w *world) {
		w.install("--auth", "token").refused("sync.ahead-of-merge", "flux -n flux-system create secret git NAME", "--secret-name NAME")
		w.with("DB=x").configured("secrets: [{name: db, fromVariables: {password: DB}}]").
			refused("sync.ahead-of-merge", "kubectl -n flux-system create secret generic db --from-file password=FILE")
		w.with("FLUXSTRAP_REGISTRY_CREDS=a:b").install("--image-pull-secret", "mirror").refused("sync.ahead-of-merge", "--type kubernetes.io/dockerconfigjson")
	})
	w.step("a request that is closed ends the wait", func(w *world) {
		w.meanwhile("waiting for the merge", func(string) { w.check(w.repo.ClosePullRequest(w.Context(), 2)) }, "install", "--size", "small", "--wait").
			exits(3).finds("fail", "repo.pull-request", "closed without a merge")
		w.tidy()
	})
	for i, style := range scaled([]githost.MergeStyle{githost.Rebase}, []githost.MergeStyle{githost.Rebase, githost.MergeCommit, githost.Squash}) {
		w.step("--wait goes on after a "+string(style), func(w *world) {
			interval := fmt.Sprintf("%dm0s", i+3)
			w.meanwhile("waiting for the merge", func(string) {
				w.commit(files{"README.md": interval})
				w.merge(i+3, style)
			}, "install", "--interval", interval, "--wait").probed("branch")
			w.expect(w.field(source(fluxNS), "spec.interval") == interval && w.field(kustomization(fluxNS), "spec.suspend") != "true", "the change, and a root at work")
		})
	}
	w.step("and then there is nothing to do", func(w *world) {
		w.install().unchanged()
		w.expect(!slices.ContainsFunc(w.pulls(), func(p githost.PullRequest) bool { return p.State == githost.Open }), "no open request")
	})
}
