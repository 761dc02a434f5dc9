// Package verify proves that a commit reaches the cluster, without harming the sync that it tests.
package verify

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// Result says which probe ran, why, and how long each stage took.
type Result struct {
	Kind   config.Probe     `json:"kind"`
	Reason string           `json:"reason"`
	Hops   diagnose.Timings `json:"hops"`
	// Notifications are the results for Verifier.Proves.
	Notifications finding.List `json:"-"`
}

// Verifier probes one running install.
type Verifier struct {
	clients.Set
	*state.State
	Config *config.Config
	// Live reads the Secrets and ConfigMaps that builds and signatures depend on.
	Live kube.Reader
	// Proves names the alerts, the webhook and the commit statuses to test too, if the cluster has them.
	Proves []string
}

// probe is one run's probe of one install.
type probe struct {
	*Verifier
	Result
	root   *kustomizev1.Kustomization
	source *kube.Source
	sync   diagnose.Sync
	layout render.Layout
	head   *gitrepo.Snapshot
	// author signs only on top of a commit that Flux trusts.
	author gitrepo.Author
	// name is the same for every probe of this cluster, and nonce is this one's alone.
	name, nonce string

	watcher    *diagnose.Watcher
	configMaps *cluster.Mirror[corev1.ConfigMap]
	// pushed is the commit that added the probe to the cluster's branch.
	pushed string
	// delivery is what became of the webhook for that commit.
	delivery       *finding.Finding
	expectsWebhook bool
}

func newProbe(v *Verifier) *probe {
	root := v.Install.Root
	return &probe{
		Verifier: v, root: root, source: v.Install.Source, sync: diagnose.SyncOf(root), head: v.Repo.Head.Value,
		layout: render.Layout{Path: render.Path(root), Namespace: root.Namespace},
		name:   render.ProbeName(root), nonce: "n" + strings.ToLower(rand.Text()),
	}
}

// Run probes the install. It returns a *finding.Refusal,
// having changed nothing, if the probe asked for is unsafe or impossible.
func (v *Verifier) Run(ctx context.Context) (Result, error) {
	ctx, cancel := context.WithCancel(ctx) // ends the watches
	defer cancel()
	p := newProbe(v)
	p.author = plan.GuardedAuthor(ctx, v.Live, v.State)
	p.watcher = diagnose.Watch(ctx, v.Set, p.root)
	p.watcher.NoRetries = v.Config.NoReconcile

	if err := p.choose(ctx); err != nil {
		return Result{}, err
	}
	if err := p.precheck(ctx); err != nil {
		return p.Result, err
	}
	err := p.prove(ctx)
	if err == nil {
		p.Notifications = p.proveNotifications(ctx)
	}
	return p.Result, err
}

func (p *probe) prove(ctx context.Context) error {
	if p.Kind == config.PassiveProbe {
		return p.passive(ctx, &p.Hops)
	}
	p.configMaps = diagnose.Mirror[corev1.ConfigMap](ctx, p.watcher, cluster.Selection{
		Resource: cluster.Resource("", "configmaps"), Namespace: p.root.Namespace, Labels: render.ProbeLabel,
	})
	return p.Kube.Hold(ctx, p.lease(), p.Config.Timeout, p.Progress, func(ctx context.Context, waited bool) error {
		if waited || p.branchLeft() {
			if err := p.clearBranch(ctx); err != nil {
				return err
			}
		}
		if p.Kind == config.CommitProbe {
			err := p.commit(ctx)
			if rejection := (&gitrepo.Rejection{}); !errors.As(err, &rejection) || len(p.Hops) > 0 {
				return err
			} else if err := p.settle("the Git host "+
				"rejects a push to "+p.head.Branch+": "+rejection.Reason, ""); err != nil {
				return err
			}
		}
		return p.branch(ctx)
	})
}

// Unfinished reports whether a killed run left a probe of this install in Git or in the cluster.
func (v *Verifier) Unfinished() bool {
	if v.Install.Root == nil {
		return false
	}
	p := newProbe(v)
	return p.branchLeft() || p.head.Has(p.layout.File(p.name+".yaml"))
}

func (p *probe) lease() cluster.Lease {
	return cluster.Lease{Namespace: p.root.Namespace, Name: "fluxstrap-probe"}
}

// passive pushes nothing: a fresh fetch, and a fresh apply of that revision by the root.
func (p *probe) passive(ctx context.Context, hops *diagnose.Timings) error {
	var revision string
	p.Progress.Startf("waiting for Flux to fetch")
	err := hops.Time("fetch", func() (err error) {
		revision, err = p.watcher.Fetch(ctx, p.sync)
		return err
	})
	if err != nil {
		return err
	}
	p.Progress.Startf("waiting for Flux to apply")
	return hops.Time("apply", func() error { return p.watcher.Apply(ctx, p.sync, revision) })
}

// arrived returns the probe's ConfigMap, if kustomize-controller has written it.
func (p *probe) arrived() *corev1.ConfigMap {
	configMaps, _ := p.configMaps.Items() // the right to watch them was checked; a stale list only delays the wait
	for _, c := range configMaps {
		byFlux := slices.ContainsFunc(c.ManagedFields,
			func(m metav1.ManagedFieldsEntry) bool { return m.Manager == flux.Kustomize })
		if c.Labels[render.ProbeLabel] == p.nonce && byFlux {
			return c
		}
	}
	return nil
}

// awaitArrival waits until a Kustomization has applied the revision, and the probe is in the cluster.
func (p *probe) awaitArrival(ctx context.Context, s diagnose.Sync, revision string) error {
	p.Progress.Startf("waiting for the probe to be applied")
	hop := p.watcher.ApplyHop("apply the probe", s, revision)
	applied := hop.Check
	hop.Check = func(state diagnose.State) diagnose.Status {
		status := applied(state)
		if status.Done && p.arrived() == nil {
			return diagnose.Status{Seen: "the probe is not in the cluster yet; " + status.Seen}
		}
		return status
	}
	return p.watcher.Wait(ctx, hop)
}

func (p *probe) manifest() []byte { return render.Probe(p.name, p.root.Namespace, p.nonce, time.Now()) }

// change is a commit of the probe's. Only these say [skip ci].
func (p *probe) change(subject string, edits func(*gitrepo.Snapshot) (gitrepo.Edits, error)) gitrepo.Change {
	return gitrepo.Change{Author: p.author, Message: p.author.Message(subject, "[skip ci]"), Edits: edits}
}

func refuse(why, fix string) error {
	return finding.Refuse(finding.ProbeSafe.Failf("%s", why).Fixf("%s", fix))
}
