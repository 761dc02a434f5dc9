package chart

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	kubefake "helm.sh/helm/v4/pkg/kube/fake"
	helmstatus "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
)

// revisions makes a history from the statuses. A revision "-" was removed, and one with "*" was uninstalled once.
func revisions(statuses string) (all []*helmrelease.Release) {
	for i, word := range strings.Fields(statuses) {
		status, uninstalled := strings.CutSuffix(word, "*")
		info := &helmrelease.Info{Status: helmstatus.Status(status)}
		if uninstalled {
			info.Deleted = time.Now()
		}
		if word != "-" {
			all = append(all, &helmrelease.Release{Name: "app", Namespace: "apps", Version: i + 1, Info: info})
		}
	}
	return all
}

func TestTheStateOfARelease(t *testing.T) {
	for statuses, want := range map[string]State{
		"":                        Absent,
		"superseded uninstalled*": Absent,

		"failed":                            Unfinished,
		"pending-install":                   Unfinished,
		"failed failed pending-install":     Unfinished,
		"failed pending-upgrade":            Unfinished,
		"superseded superseded* failed":     Unfinished,
		"- - uninstalled* pending-install":  Unfinished,
		"deployed":                          Installed,
		"deployed failed":                   Installed,
		"deployed pending-upgrade":          Installed,
		"superseded superseded failed":      Installed,
		"superseded pending-rollback":       Installed,
		"superseded":                        Installed,
		"- - failed failed failed":          Installed,
		"failed - failed":                   Installed,
		"uninstalling*":                     Installed,
		"unknown":                           Installed,
		"superseded* superseded failed":     Installed,
		"superseded failed pending-install": Installed,
	} {
		if got := stateOf(revisions(statuses)); got != want {
			t.Errorf("%q: want state %d, got %d", statuses, want, got)
		}
	}
}

const passwordHook = "{apiVersion: v1, kind: Secret, metadata: {name: password, annotations: {helm.sh/hook: pre-install}}}"

func TestInstallHooksRunOnlyUntilAReleaseHasWorked(t *testing.T) {
	for _, c := range []struct {
		before, after string
		hookRuns      bool
	}{
		{"", "deployed", true},
		{"failed", "failed deployed", true},
		{"pending-install", "failed deployed", true},
		{"uninstalled*", "superseded deployed", true},
		{"deployed", "superseded deployed", false},
		{"superseded superseded failed", "superseded superseded superseded deployed", false},
		{"- failed", "superseded deployed", false},
	} {
		t.Run(c.before, func(t *testing.T) {
			r := render(t, tree{"templates/hook.yaml": passwordHook}, "", Gates{})
			cfg := action.NewConfiguration()
			cfg.KubeClient, cfg.Releases = &kubefake.PrintingKubeClient{Out: io.Discard}, storage.Init(driver.NewMemory())
			cfg.Capabilities = common.DefaultCapabilities
			for _, revision := range revisions(c.before) {
				revision.Chart = r.loaded
				check(t, cfg.Releases.Create(revision))
			}
			check(t, r.install(t.Context(), cfg, ""))

			after, err := history(cfg, r.HelmRelease)
			check(t, err)
			var statuses []helmstatus.Status
			for _, revision := range after {
				statuses = append(statuses, revision.Info.Status)
			}
			wantText(t, fmt.Sprint(statuses), "["+c.after+"]")
			if ran := !after[len(after)-1].Hooks[0].LastRun.StartedAt.IsZero(); ran != c.hookRuns {
				t.Errorf("the hook ran: %t, want %t", ran, c.hookRuns)
			}
		})
	}
}
