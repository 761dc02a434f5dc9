package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

func TestRandomLives(t *testing.T) {
	onlyInLongRun(t, "it needs many seeds to find anything")
	t.Parallel()
	for _, seed := range upTo(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			l := life{world: newWorld(t), random: rand.New(rand.NewPCG(uint64(seed), 1))}
			l.install()
			app := l.uid(workload("app"))
			for range 6 {
				pick(l.random, l.install, l.install, l.fluxCLI, l.rotate, l.damage, l.damage)()
				l.expect(l.uid(workload("app")) == app, "the workload to keep its first UID")
			}
			if l.damaged {
				l.install()
			}
		})
	}
}

// life is one cluster's random history.
type life struct {
	*world
	random  *rand.Rand
	auth    string
	damaged bool
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (l *life) install() {
	l.auth = pick(l.random, "deploy-key", "token")
	args := slices.Concat([]string{"--verify=false", "--auth", l.auth},
		pick(l.random, nil, []string{"--profile", "minimal"}, []string{"--profile", "standard"}, []string{"--profile", "full"}),
		pick(l.random, nil, []string{"--size", "small"}, []string{"--size", "default"}))
	l.Log("install", args)
	l.world.install(args...).ok()
	l.syncs()
	l.damaged = false
}

// fluxCLI may fail: it repairs little, and gives up on a passing fault. The cluster then counts as damaged.
func (l *life) fluxCLI() {
	args := []string{pick(l.random, twoControllers, imageControllers), fmt.Sprint("--token-auth=", l.auth == "token")}
	l.Log("flux bootstrap", args)
	r := l.fluxBootstrap(append(args, "--timeout=20s")...)
	l.damaged = l.damaged || r.code != 0
}

func (l *life) rotate() {
	l.Log("rotate")
	r := l.withToken(githost.Grant{Scopes: []string{"repo"}}).run("rotate", "--verify=false")
	r.want(r.code == 0 || l.damaged && (r.code == 3 || r.code == 4), "success, or a named cause on a damaged cluster")
}

func (l *life) damage() {
	l.damaged = true
	kind := pick(l.random, "key", "secret", "crd", "deleted", "stopped")
	l.Log("damage:", kind)
	switch kind {
	case "key":
		l.revokeKeys()
	case "secret":
		l.remove(secret(fluxNS))
	case "crd":
		l.remove(crd("helmcharts.source.toolkit.fluxcd.io"))
	case "deleted":
		l.remove(controller("source-controller"))
	case "stopped":
		l.patch(controller("kustomize-controller"), `{"spec":{"replicas":0}}`)
	}
}
