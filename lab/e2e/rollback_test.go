package e2e

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
)

func TestARollbackByPullRequestKeepsLaterOptions(t *testing.T) {
	n := newNewestWorld(t)
	w := n.world
	w.run("install", "--version", labrelease.Newest, "--verify=false").ok()
	w.run("install", "--log-level", "debug", "--verify=false").ok()

	proposed := w.run("install", "--rollback", "--pull-request").waits().finds("warn", "sync.ahead-of-merge")
	w.merge(proposed.PullRequest.Number, githost.Squash)
	w.request(source(fluxNS)) // Flux gets to the merge before the next run does
	w.awaitReady(kustomization(fluxNS), "False")
	w.run("doctor").finds("warn", "flux.version", "--rollback")
	w.run("install", "--rollback", "--pull-request").ok()
	n.runs(":v1.9.", "[v1beta3]")
	w.hasArgs(flux.Source, "--log-level=debug")
	w.expect(w.files()["apps/alerts.yaml"] == n.began["apps/alerts.yaml"], "the Alert's file to be as it began")
	w.run("install").unchanged()
}

func TestARollbackKeepsAnOptionThatCameWithTheUpgrade(t *testing.T) {
	w := newWorld(t).withPublishedReleases()
	w.install("--version", labrelease.Old, "--verify=false").ok()
	w.run("install", "--version", labrelease.Default, "--log-level", "debug", "--verify=false").ok()

	w.run("install", "--rollback", "--verify=false").ok()
	w.hasArgs(flux.Source, "--log-level=debug")
	w.expect(strings.Contains(w.files()[folder+"gotk-components.yaml"], "Flux Version: "+labrelease.Old), "the earlier Flux")
}

func TestARollbackToABackupThatAnEarlierVersionWrote(t *testing.T) {
	w := newWorld(t).withPublishedReleases()
	w.install("--version", labrelease.Old, "--verify=false").ok()
	began := w.files()
	saved := must(os.ReadFile("testdata/backup-a5c3afb/backup.yaml"))(w)
	backup := w.write("backup.yaml", strings.ReplaceAll(string(saved), "${COMMIT}", w.head()))
	w.run("install", "--version", labrelease.Default, "--verify=false").ok()
	w.run("install", "--version", labrelease.Next, "--verify=false").ok()

	w.run("install", "--rollback-to", backup).probed("commit")
	w.expect(maps.Equal(w.files(), began), "Git to be as it was before both upgrades")
}

func TestARollbackBesideAClusterThatStaysUpgraded(t *testing.T) {
	n := newNewestWorld(t)
	w := n.world
	w.run("install", "--version", labrelease.Newest, "--verify=false").ok()
	other := w.onCluster(cluster.Options{NewestFlux: true})
	w.commit(files{"clusters/other/apps.yaml": child("apps", "apps")})
	other.install("--path", "clusters/other", "--version", labrelease.Newest, "--verify=false", "--all").ok()

	w.run("install", "--rollback").ok()
	n.runs(":v1.9.", "[v1beta3]")
	other.run("verify", "--probe", "passive", "--all").ok()
	summary := other.field(notification("v1", "Alert", "chat"), "spec.eventMetadata.summary")
	w.expect(summary == "the lab", "the other cluster's Alert to keep its summary")
}
