package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/model"
)

// Difference is an object that is added, changed or removed since the base commit.
type Difference struct {
	Object string       `json:"object"`
	Action model.Action `json:"action"`
	// Release is the HelmRelease whose chart has the object.
	Release string `json:"release,omitempty"`
	Diff    string `json:"diff,omitempty"`
}

// diffOf shows which keys of a Secret change, and none of their values.
// It masks the whole objects first, because a hunk may show only a few lines of a long value.
func diffOf(d model.Difference, secrets *secret.Masker) string {
	before, after := d.Before.DeepCopy(), d.After.DeepCopy()
	for _, field := range []string{"data", "stringData"} {
		was, now := secretData(before, field), secretData(after, field)
		for key, value := range now {
			now[key] = secret.Mask
			if old, existed := was[key]; existed && fmt.Sprint(old) != fmt.Sprint(value) {
				now[key] = secret.Mask + " (changed)"
			}
		}
		for key := range was {
			was[key] = secret.Mask
		}
	}
	was, now := maskBoth(asText(before), asText(after), secrets)
	return strings.Join(cleanAll([]string{udiff.Unified("a/"+d.Name, "b/"+d.Name, was, now)}), "\n")
}

// maskBoth marks each line that differs only in a masked value, so that the diff still shows it.
func maskBoth(before, after string, secrets *secret.Masker) (was, now string) {
	was = secrets.Mask(before)
	oldLines, oldMasked := strings.Split(before, "\n"), strings.Split(was, "\n")
	lines, masked := strings.Split(after, "\n"), strings.Split(secrets.Mask(after), "\n")
	for i, line := range lines {
		if masked[i] != line && !slices.Contains(oldLines, line) && slices.Contains(oldMasked, masked[i]) {
			masked[i] += " (changed)"
		}
	}
	return was, strings.Join(masked, "\n")
}

func secretData(o *unstructured.Unstructured, field string) map[string]any {
	if o == nil || !ssautils.IsSecret(o) {
		return nil
	}
	data, isMap := o.Object[field].(map[string]any)
	if !isMap {
		delete(o.Object, field)
	}
	return data
}

// asText also masks the Secrets that another object contains, as a Kustomization's patch may.
func asText(o *unstructured.Unstructured) string {
	if o == nil {
		return ""
	}
	delete(o.Object, "sops")
	unstructured.RemoveNestedField(o.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	text, _ := yaml.Marshal(o.Object) // it was read from YAML
	if ssautils.IsSecret(o) {
		return string(text)
	}
	return withoutSecrets(text)
}

// Diffs prints the differences that Comparison has recorded.
func (p *Printer) Diffs() {
	if p.result.Comparison == nil {
		return
	}
	for _, d := range p.result.Comparison.Objects {
		action := "update"
		if d.Action != model.Changed {
			action = "create" // a whole object is shortened
		}
		p.diff(Change{Action: action, Diff: d.Diff})
	}
}

// markdownDiffs folds each diff. It leaves out those for which a job's summary has no room, which is counted in bytes.
func (c *Comparison) markdownDiffs(room *int) (lines []string) {
	left := 0
	for _, d := range c.Objects {
		if d.Diff == "" {
			continue
		}
		fence := "```"
		for _, run := range backticks.FindAllString(d.Diff, -1) {
			fence = max(fence, run+"`")
		}
		text := fmt.Sprintf("<details><summary>\n\n%s %s\n\n</summary>\n\n%sdiff\n%s\n%s\n\n</details>\n",
			d.Action, code(d.Object), fence, d.Diff, fence)
		if len(text) > *room {
			left++
			continue
		}
		*room -= len(text)
		lines = append(lines, text)
	}
	if left > 0 {
		lines = append(lines, "This page has no room for "+finding.Count(left, "more diff")+". The log has all of them.")
	}
	return lines
}

// markdownDiffs renders the diffs of all clusters, in at most so many bytes.
func (r *Result) markdownDiffs(room int) string {
	var lines []string
	for _, run := range r.runs() {
		if run.Comparison == nil {
			continue
		}
		heading := "### Changes"
		if run.Cluster != "" {
			heading += " in " + code(run.Cluster)
		}
		if diffs := run.Comparison.markdownDiffs(&room); diffs != nil {
			lines = slices.Concat(lines, []string{heading, ""}, diffs, []string{""})
		}
	}
	return strings.Join(lines, "\n")
}
