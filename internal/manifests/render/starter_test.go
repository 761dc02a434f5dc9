package render

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

func TestTheStarterKustomizationsDependOnEachOtherInOrder(t *testing.T) {
	for ageSecret, decryption := range map[string]string{"": "<nil>", "keys": "map[provider:sops secretRef:map[name:keys]]"} {
		starter := Starter{Layout: testLayout, AgeSecret: ageSecret}
		files := new(gitrepo.Snapshot).With(starter.OwnFiles()).With(starter.SharedFiles())
		built := buildFolder(t, files, testLayout.Path)
		for name, want := range map[string]string{
			"infra-controllers": "<nil>",
			"infra-configs":     "[map[name:infra-controllers]]",
			"apps":              "[map[name:infra-configs]]",
		} {
			spec, _, err := unstructured.NestedMap(Find(built, "Kustomization", name).Object, "spec")
			check(t, err)
			if fmt.Sprint(spec["dependsOn"]) != want || fmt.Sprint(spec["decryption"]) != decryption {
				t.Errorf("%s must depend on %s and have decryption %s, but is %v", name, want, decryption, spec)
			}
			if objects := buildFolder(t, files, fmt.Sprint(spec["path"])); len(objects) > 0 {
				t.Errorf("%s would apply %s", name, ssautils.FmtUnstructuredList(objects))
			}
		}
	}
}

func TestEachClusterGetsItsOwnSOPSRule(t *testing.T) {
	text := []byte("\ufeff# ours\r\ncreation_rules:\r\n  - pgp: ABC # everything else\r\n")
	for _, cluster := range []string{"clusters/prod", "clusters/eu/prod", "clusters/prod"} {
		var err error
		text, err = Starter{Layout: Layout{Path: cluster}, Recipients: []string{"key of " + cluster}}.WithSOPSRule(text)
		check(t, err)
	}
	var file struct {
		Rules []sopsRule `yaml:"creation_rules"`
	}
	check(t, yaml.Unmarshal(text, &file))
	if len(file.Rules) != 3 || !strings.Contains(string(text), "# ours") || !strings.Contains(string(text), "# everything") {
		t.Fatalf("want two new rules, and the user's rule and comments:\n%s", text)
	}
	for path, want := range map[string]string{
		"apps/prod/secret.yaml": "key of clusters/prod", "infrastructure/configs/eu-prod/a.yaml": "key of clusters/eu/prod",
		"clusters/prod/a.yaml": "key of clusters/prod", "apps/base/a.yaml": "", "apps/production/a.yaml": "",
	} {
		for _, rule := range file.Rules {
			if regexp.MustCompile(rule.Path).MatchString(path) {
				if rule.Age != want {
					t.Errorf("%s would be encrypted with %q, want %q", path, rule.Age, want)
				}
				break
			}
		}
	}
	if _, err := (Starter{}).WithSOPSRule([]byte("stores: {}")); err == nil {
		t.Error("a file with no rules was accepted")
	}
}
