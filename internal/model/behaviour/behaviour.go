// Package behaviour knows what Flux does differently after an upgrade, where no CRD shows it.
//
// Each change is a row of a table, with a test for the objects that it touches. The sources are the changelogs and
// the code of the controllers.
package behaviour

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Versions are those of Flux before and after a change. Either is empty if it is not known.
type Versions struct {
	From, To string
	// Unconverted says that the files are still those for From.
	Unconverted bool
}

// Upgrade is a cluster that goes from one version of Flux to another.
type Upgrade struct {
	Versions
	// Tree is the repository after the upgrade, with its charts.
	Tree *model.Tree
	// Live are the cluster's objects of Flux's kinds. They are empty without a cluster.
	Live []*unstructured.Unstructured
	// Before returns the arguments that a controller has before the upgrade.
	Before func(controller string) flux.Arguments
	// Secret returns the data of a Secret in the cluster, or nil. It is nil without a cluster.
	Secret func(scan.Ref) map[string]string
}

// Effect is a change that touches a cluster.
type Effect struct {
	// Since is the first version that has the change. Lost says that the cluster goes back to before it.
	Since string
	Lost  bool
	// Status is Fail if something certainly stops working, and Pass if nothing needs to be done.
	Status       finding.Status
	Summary, Fix string
	Touched      []Touched
}

// Touched is an object that a change touches. Its File is empty if it is only in the cluster.
type Touched struct {
	scan.Object
	// Cause is the field that is the reason. Note says more, if that is needed.
	Cause, Note string
	// Unsure says that the files do not prove it.
	Unsure bool
}

// A change is one row of the table.
type change struct {
	since string
	// until is the first version that no longer has the change. It is empty if the change has stayed.
	until string
	// after is the oldest version from which an upgrade brings the change. It is empty for any.
	after string
	// lost says that the row is about going back to before since.
	lost         bool
	status       finding.Status
	summary, fix string
	touches      func(*cluster) []Touched
}

func (c change) comesWith(u Versions) bool {
	if c.lost {
		u.From, u.To = u.To, u.From
	}
	stays := c.until == "" || flux.Older(u.To, c.until)
	return flux.Older(u.From, c.since) && !flux.Older(u.To, c.since) && !flux.Older(u.From, c.after) && stays
}

// Effects returns the changes of an upgrade that touch its cluster, the oldest first.
func Effects(u Upgrade) (effects []Effect) {
	if u.Tree == nil || !flux.Older(u.From, u.To) && !flux.Older(u.To, u.From) {
		return nil
	}
	c := newCluster(u)
	for _, row := range changes() {
		if !row.comesWith(u.Versions) {
			continue
		}
		e := Effect{Since: row.since, Lost: row.lost, Status: row.status, Summary: row.summary, Fix: row.fix}
		e.Touched = row.touches(c)
		isCertain := func(t Touched) bool { return !t.Unsure && !t.Encrypted && !isOn(t.Object, "spec.suspend") }
		if e.Status == finding.Fail && !slices.ContainsFunc(e.Touched, isCertain) {
			e.Status = finding.Warn
		}
		if len(e.Touched) > 0 {
			effects = append(effects, e)
		}
	}
	return effects
}

// ReadsCharts reports whether an upgrade has a change that depends on what a chart contains.
func (u Versions) ReadsCharts() bool {
	return slices.ContainsFunc([]string{sinceOnlyCRDs, sinceHooksPatched, sinceLocalSchemas}, func(since string) bool {
		return change{since: since}.comesWith(u)
	})
}

// A cluster is an Upgrade, with the lookups that the rows need.
type cluster struct {
	Upgrade
	// objects are those of the builds and the charts, and then the live ones that neither has.
	objects []scan.Object
	byRef   map[scan.Ref]scan.Object
}

func newCluster(u Upgrade) *cluster {
	c := &cluster{Upgrade: u, byRef: map[scan.Ref]scan.Object{}}
	all := slices.Concat(u.Tree.Objects(), u.Tree.ChartObjects(), u.Tree.Flux.Objects)
	for _, o := range u.Live {
		all = append(all, scan.Object{Unstructured: o})
	}
	for _, o := range all {
		if _, seen := c.byRef[o.Ref()]; !seen {
			c.objects, c.byRef[o.Ref()] = append(c.objects, o), o
		}
	}
	return c
}

// of returns the objects of some of Flux's kinds.
func (c *cluster) of(kinds ...string) []scan.Object {
	return kube.Where(c.objects, func(o scan.Object) bool { return slices.Contains(kinds, o.GetKind()) && o.IsFluxKind() })
}

// controllersWith returns the Deployments that have a flag or a feature gate after the upgrade.
func (c *cluster) controllersWith(option string) (touched []Touched) {
	for _, o := range c.Tree.Flux.Objects {
		if _, isSet := c.Tree.Flux.Arguments(o.GetName())[option]; isSet && o.GetKind() == "Deployment" {
			touched = append(touched, Touched{Object: o})
		}
	}
	return touched
}

// secretKeys returns the keys of the Secret that a field of an object names. It returns nil if they are not known.
func (c *cluster) secretKeys(o scan.Object, field string) []string {
	ref := scan.RefTo("Secret", o.GetNamespace(), o.Field(field+".name"))
	if inGit, found := c.byRef[ref]; found && !scan.IsFilledLater(inGit.Unstructured) {
		var keys []string
		for _, part := range []string{"data", "stringData"} {
			entries, _, _ := unstructured.NestedMap(inGit.Object, part)
			keys = slices.AppendSeq(keys, maps.Keys(entries))
		}
		return keys
	}
	if c.Secret == nil || ref.Name == "" {
		return nil
	}
	return slices.Collect(maps.Keys(c.Secret(ref)))
}

func has(o scan.Object, field string) bool {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(field, ".")...)
	return value != nil
}

func isOn(o scan.Object, field string) bool {
	on, _, _ := unstructured.NestedBool(o.Object, strings.Split(field, ".")...)
	return on
}
