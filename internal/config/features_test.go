package config

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestAllProblemsInFeaturesComeAtOnce(t *testing.T) {
	_, err := load(t, `controllers:
  kustomise-controller: {}
  helm-controller:
    concurency: 3
    limits: 2
storage: {class: fast}
nodes:
  tolerations:
    - {key: a, effect: NoSchedul}
shards: [Big_One]
secrets:
  - {name: a, fromVariables: {token: GITHUB_TOKEN, password: hunter2}}
proxy: {url: "http://me:hunter2@proxy"}
patches: [{target: {name: "("}, patch: "x"}]
webhook: {url: "https://a\e[2J"}
prerequisites:
  - {path: a, crdsOf: b/c}
  - helmRelease: cilium
  - path: ../outside
  - crdsOf: b/c
  - crdsOf: b/c
operatorChart: https://charts.example.com
`)
	for _, want := range []string{
		`f.yaml:2: controllers: "kustomise-controller" is not one of`, `did you mean "kustomize-controller"`,
		`f.yaml:4: controllers.helm-controller: unknown key "concurency"; did you mean "concurrency"?`,
		"f.yaml:5: controllers.helm-controller.limits: expected the keys cpu, memory",
		"f.yaml:6: storage: size is missing", `f.yaml:9: nodes.tolerations[0].effect`, "f.yaml:10: shards[0]",
		"f.yaml:12: secrets[0].fromVariables.token: GITHUB_TOKEN is reserved", "f.yaml:12: secrets[0].fromVariables.password: expected the name",
		"f.yaml:13: proxy.url: a password must not be", "f.yaml:14: patches[0].target", "f.yaml:15: webhook.url: contains a control character",
		"f.yaml:17: prerequisites[0]: give exactly one", `f.yaml:18: prerequisites[1]: "cilium" is not`,
		"f.yaml:19: prerequisites[2].path", "f.yaml:21: prerequisites[4]: crdsOf: b/c is listed twice",
		"f.yaml:22: operatorChart: expected an address",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in:\n%v", want, err)
		}
	}
	if strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Error("the error repeats a secret")
	}
}

func TestFeaturesAsPeopleWriteThem(t *testing.T) {
	got := mustLoad(t, "controllers: {Helm-Controller: {limits: {cpu: 2}, args: --a=b}}\nshards: one\nalerts: {type: Slack, addressVariable: A}\nsecrets: []\nstorage:\n")
	want := Features{
		Tuning: map[string]Tuning{"helm-controller": {Limits: Resources{CPU: "2"}, Args: []string{"--a=b"}}},
		Shards: []string{"one"}, Alerts: &Alerts{Type: "slack", AddressVariable: "A"},
	}
	if !reflect.DeepEqual(got.Features, want) {
		t.Errorf("got %+v", got.Features)
	}
}

func TestTheExamplesSurviveMarshal(t *testing.T) {
	examples, _ := filepath.Glob("../../configs/*.yaml")
	if len(examples) < 3 {
		t.Fatalf("found only %v", examples)
	}
	for _, example := range examples {
		first, err := Load(example, &pflag.FlagSet{})
		if err != nil {
			t.Fatal(err)
		}
		text, err := first.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		t.Run(example, func(t *testing.T) {
			if second := mustLoad(t, string(text)); !reflect.DeepEqual(first.Features, second.Features) {
				t.Errorf("got %+v", second.Features)
			}
		})
	}
}

var update = flag.Bool("update", false, "write the schema and the reference tables anew")

func golden(t *testing.T, file, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(file); err != nil || string(got) != want {
		t.Errorf("%s is out of date (%v); run: go test ./internal/config -update", file, err)
	}
}

func TestTheSchemaIsCurrent(t *testing.T) {
	schema, err := Schema()
	if err != nil {
		t.Fatal(err)
	}
	golden(t, "../../configs/"+SchemaFile, string(schema))
}

func TestTheReferenceIsCurrent(t *testing.T) {
	const file, marker = "../../docs/reference.md", "<!-- Generated from the Go types: go test ./internal/config -update -->\n"
	content, err := os.ReadFile(file)
	prose, _, found := strings.Cut(string(content), marker)
	if err != nil || !found {
		t.Fatalf("%s has no marker: %v", file, err)
	}
	text := prose + marker + "\n## Options\n\n| Key | Flag | Meaning |\n| --- | --- | --- |\n"
	for _, o := range Options() {
		name := "none"
		if o.Key != "" {
			name = "`" + o.Key + "`"
		}
		text += fmt.Sprintf("| %s | `--%s` | %s |\n", name, o.Flag, meaning(o.Help, o.Choices, o.Type))
	}
	golden(t, file, text+"\n## Features\n\n| Key | Meaning |\n| --- | --- |\n"+featureRows("", reflect.TypeFor[Features]()))
}

func meaning(help string, choices []string, t reflect.Type) string {
	if choices != nil && t.Kind() == reflect.String {
		help += ": `" + strings.Join(choices, "`, `") + "`"
	}
	return help
}

func featureRows(prefix string, t reflect.Type) (rows string) {
	for _, k := range keysOf(t) {
		help := meaning(k.help, k.choices, k.Type)
		if k.required {
			help += " (required)"
		}
		rows += fmt.Sprintf("| `%s%s` | %s |\n", prefix, k.name, help)
		inner, step := k.Type, map[reflect.Kind]string{reflect.Pointer: ".", reflect.Struct: ".", reflect.Slice: "[].", reflect.Map: ".NAME."}[k.Type.Kind()]
		if step != "" && inner.Kind() != reflect.Struct {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			rows += featureRows(prefix+k.name+step, inner)
		}
	}
	return rows
}
