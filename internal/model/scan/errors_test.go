package scan

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestOnlyAnotherToolsFileIsNoManifest(t *testing.T) {
	for _, content := range []string{
		"replicas: 3", "- a\n- b", "{{ if .Values.x }}\nkind: A\n{{ end }}", "apiVersion: v2\nname: chart",
		"apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster",
	} {
		err := mustRun(t, repo{"cluster/x.yml": content}, options(nil)).Root.Err
		if got, ok := errors.AsType[*NotManifestError](err); !ok || got.File != "cluster/x.yml" {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestAMistakeHasItsFileAndLine(t *testing.T) {
	good := configMap("first", "a: b") // seven lines
	const second = "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: second\n"
	const list = "cluster/kustomization.yaml"
	for name, tc := range map[string]struct {
		files repo
		want  string
	}{
		"indentation in a later document": {
			repo{"cluster/x.yaml": good + second + "    namespace: a\n"}, "cluster/x.yaml:13: invalid YAML",
		},
		"a BOM and CRLF": {
			repo{"cluster/x.yaml": "\ufeff" + strings.ReplaceAll(good+second+"    namespace: a\n", "\n", "\r\n")},
			"cluster/x.yaml:13: invalid YAML",
		},
		"a repeated key": {
			repo{"cluster/x.yaml": good + second + "data:\n  a: b\n  a: c\n"}, "cluster/x.yaml:15: invalid YAML: mapping key",
		},
		"a misspelled key": {
			repo{"cluster/x.yaml": good + strings.Replace(second, "kind", "knid", 1)}, "cluster/x.yaml:9: an object lacks",
		},
		"no apiVersion": {repo{"cluster/x.yaml": "kind: A\nmetadata: {name: a}"}, "cluster/x.yaml:1: an object lacks"},
		"a listed file that is no manifest": {
			repo{list: "resources: [x.yaml]", "cluster/x.yaml": "replicas: 3"}, "cluster/x.yaml:1: an object lacks",
		},
		"a listed file that is missing": {
			repo{list: "resources:\n- a.yaml\n- b.yaml", "cluster/a.yaml": good}, list + ":3: cluster/b.yaml does not exist",
		},
		"the kustomization": {repo{list: "namespace: a\nresources:\n\t- a.yaml"}, list + ":3: invalid YAML"},
		"a base's kustomization": {
			repo{list: "resources: [../base]", "base/kustomization.yaml": "namespace: a\nresuorces: [a.yaml]"},
			"base/kustomization.yaml:2: ",
		},
		"a patch": {
			repo{
				list: "resources: [a.yaml]\npatches: [{path: p.yaml}]", "cluster/a.yaml": good,
				"cluster/p.yaml": "kind: ConfigMap\nmetadata: a\n  name: first",
			},
			"cluster/p.yaml:3: invalid YAML",
		},
	} {
		err := mustRun(t, tc.files, options(nil)).Root.Err
		if _, ok := errors.AsType[*FileError](err); !ok || !strings.HasPrefix(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %T %v, want %s", name, err, err, tc.want)
		}
	}
}

func TestAConflictOfNamesQuotesNoObject(t *testing.T) {
	secret := func(namespace string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: " + namespace + "}, stringData: {a: planted}}"
	}
	_, err := Folder(repo{
		"a/kustomization.yaml": "{namespace: all, resources: [one.yaml, two.yaml]}",
		"a/one.yaml":           secret("one"), "a/two.yaml": secret("two"),
	}, "a")
	if err == nil || !strings.HasSuffix(err.Error(), "two objects of kind Secret with the same name") {
		t.Errorf("got %v", err)
	}
}
