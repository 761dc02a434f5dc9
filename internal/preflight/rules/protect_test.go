package rules_test

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

func TestProtect(t *testing.T) {
	t.Parallel()
	data := namespace("shop") + strings.Replace(claimOn("slow"), "default", "shop", 1)
	renamed := files{apps: strings.Replace(kustomization("apps"), `"apps"`, "renamed", 1)}
	local := func(name string, fields ...string) files {
		return files{
			extra: release("web", "./web", fields...), "web/Chart.yaml": chartFile(name), "web/templates/a.yaml": claimOn("slow"),
		}
	}
	nested := files{appsFile: kustomization("db"), "db/x.yaml": data}
	const annotation, keep = "prune: disabled", "helm.sh/resource-policy: keep"
	for name, c := range map[string]struct {
		base, change files
		// added has a part of what the patch adds to each file. If it is nil, says is a part of the finding.
		added files
		says  string
	}{
		"a rename":             {files{extra: data}, renamed, files{apps: "deletionPolicy: Orphan"}, "goes away with your change"},
		"a rename of a parent": {nested, renamed, files{apps: "deletionPolicy: Orphan"}, ""},
		"a rename on Flux 2.4": {files{extra: data, components: controller("v2.4.0", "")}, renamed, files{apps: "prune: false"}, ""},
		"a split that renames": {
			files{extra: data},
			renamed.with(files{"cluster/db.yaml": kustomization("db"), "db/x.yaml": data}).without(extra),
			files{apps: "prune: false"},
			"",
		},
		"one object moves": {
			files{extra: claimOn("slow")},
			files{extra: "", "cluster/x.yaml": claimOn("slow")},
			files{extra: annotation},
			"remove it when Flux has applied that",
		},
		"many objects move": {files{extra: data}, files{extra: "", "cluster/x.yaml": data}, files{apps: "prune: false"}, ""},
		"one that is only created once": {
			files{extra: annotated(claimOn("slow"), "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent")},
			files{extra: "", "cluster/x.yaml": claimOn("slow")},
			files{apps: "prune: false"},
			"",
		},
		"a HelmRelease moves": {local("web"), files{extra: "", "cluster/x.yaml": release("web", "./web")}, files{extra: annotation}, ""},
		"a new release name":  {local("web"), local("web", "releaseName: shop"), files{extra: keep}, "only if it has the same name"},
		"a fork":              {local("web"), local("fork"), files{extra: "kind: \"PersistentVolumeClaim\""}, ""},
		"a chart that is not cached": {
			files{extra: release("web", "web")}, files{extra: release("web", "fork")}, files{extra: "disableHooks: true"}, "every object",
		},
		"a ResourceSet": {
			base:   files{extra: resourceSet("resources: [{apiVersion: v1, kind: Namespace, metadata: {name: a}}]")},
			change: files{extra: ""}, added: files{extra: "fluxcd.controlplane.io/prune: disabled"},
		},
		"a suspended Kustomization": {
			base:   files{apps: kustomization("apps", "suspend: true"), extra: claimOn("slow")},
			change: files{apps: kustomization("apps"), extra: ""}, added: files{apps: "prune: false"},
		},
		"a suspended release": {
			base: local("web", "suspend: true"), change: local("web", "releaseName: shop"), says: "is suspended, so resume it first",
		},
		"a Kustomization that is only created once": {
			base:   files{apps: annotated(kustomization("apps"), "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"), extra: claimOn("slow")},
			change: renamed, added: files{extra: annotation},
		},
		"no data": {base: files{}, change: renamed, says: "none was written"},
		"force": {
			base: files{extra: claimOn("slow")}, change: files{extra: annotated(claimOn("fast"), forceMark)}, says: "turn force off",
		},
	} {
		t.Run(name, func(t *testing.T) {
			clone, targets := row{base: c.base, change: c.change}.clone(t)
			patch, explanation, err := preflight.Protect(t.Context(), targets, clone, "protect.patch")
			if err != nil {
				t.Fatal(err)
			}
			parts := strings.Split(patch, "diff --git a/")[1:]
			if len(parts) != len(c.added) || !strings.Contains(textOf(explanation), c.says) {
				t.Fatalf("want edits to %d files and %q, got:\n%s\n%s", len(c.added), c.says, patch, textOf(explanation))
			}
			for _, part := range parts {
				file, _, _ := strings.Cut(part, " ")
				if c.added[file] == "" || !regexp.MustCompile(`(?m)^\+.*`+c.added[file]).MatchString(part) {
					t.Errorf("want %q in the patch for %s:\n%s", c.added[file], file, patch)
				}
			}
		})
	}
}

// without returns a change that also deletes a file.
func (f files) without(name string) files {
	change := maps.Clone(f)
	change[name] = ""
	return change
}
