package e2e

import (
	"cmp"
	"encoding/xml"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

const checkout = "../.."

type inputs = map[string]string

// actionFile is action.yml.
type actionFile struct {
	Inputs  map[string]struct{ Default string }
	Outputs map[string]struct{ Value string }
	Runs    struct{ Steps []actionStep }
}

type actionStep struct {
	If, Run, Uses string
	Env, With     map[string]string
}

func readYAML[T any](t testing.TB, name string) (file T) {
	t.Helper()
	if err := yaml.Unmarshal(must(os.ReadFile(filepath.Join(checkout, name)))(t), &file); err != nil {
		t.Fatal(err)
	}
	return file
}

// jobRun is the action's last step, with what it left for the job.
type jobRun struct {
	*result
	outputs map[string]string
	summary string
}

// action stands in for GitHub's runner. It runs the steps of action.yml in bash, and knows just the expressions that they use.
func (w *world) action(given inputs, meanwhile func(*os.Process)) *jobRun {
	w.Helper()
	action, temp := readYAML[actionFile](w, "action.yml"), w.TempDir()
	values := map[string]string{}
	for name, input := range action.Inputs {
		values["${{ inputs."+name+" }}"] = cmp.Or(given[name], strings.ReplaceAll(input.Default, "${{ github.token }}", w.host.Token))
	}
	runnerFile := func(name string) string { return w.write("runner/"+name, "") }
	env := []string{
		"GITHUB_ACTIONS=true", "GITHUB_ACTION_PATH=" + must(filepath.Abs(checkout))(w), "GITHUB_WORKSPACE=" + w.home, "RUNNER_TEMP=" + temp,
		"GITHUB_OUTPUT=" + runnerFile("output"), "GITHUB_STEP_SUMMARY=" + runnerFile("summary"), "GITHUB_PATH=" + runnerFile("path"),
		"RUNNER_OS=" + map[string]string{"linux": "Linux", "darwin": "macOS"}[runtime.GOOS],
		"RUNNER_ARCH=" + map[string]string{"amd64": "X64", "arm64": "ARM64"}[runtime.GOARCH],
	}

	run := &jobRun{outputs: map[string]string{}}
	for _, step := range action.Runs.Steps {
		w.expect(!strings.Contains(step.Run, "${{"), "inputs to reach the shell only through variables: %s", step.Run)
		w.expect(step.If == "" || step.If == "inputs.version != ''", "a known condition: %s", step.If)
		if step.If != "" && given["version"] == "" {
			continue
		}
		cmd := w.command("bash", "--noprofile", "--norc", "-eo", "pipefail", w.write("runner/step.sh", step.Run))
		folders := append(strings.Fields(w.read("runner/path")), filepath.Dir(binary), "/usr/bin", "/bin")
		cmd.Env = slices.Concat(cmd.Env, env, []string{"PATH=" + strings.Join(folders, ":")})
		for name, expression := range step.Env {
			value, known := values[expression]
			w.expect(known, "an input in %s", expression)
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		if run.result = w.exec(cmd, meanwhile); run.code != 0 {
			break
		}
	}

	for line := range strings.Lines(w.read("runner/output")) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		w.expect(action.Outputs[key].Value == "${{ steps.run.outputs."+key+" }}", "the action to pass on the output %q", key)
		run.outputs[key] = value
	}
	run.summary = w.read("runner/summary")
	run.want(len(must(filepath.Glob(filepath.Join(temp, "kubeconfig*")))(w)) == 0, "no kubeconfig to be left")
	return run
}

// ends wants the step's exit code, and the outputs that tell of fluxstrap's.
func (r *jobRun) ends(step int, outcome, code string) *jobRun {
	r.Helper()
	r.exits(step).want(r.outputs["outcome"] == outcome && r.outputs["exit-code"] == code, "the outputs %s and %s, not %v", outcome, code, r.outputs)
	return r
}

// onlyOurCommands wants a log in which the runner finds nothing to obey but our annotations.
func (r *jobRun) onlyOurCommands() *jobRun {
	r.Helper()
	ours := regexp.MustCompile(`^::(error|warning|notice) title=fluxstrap`)
	for line := range strings.Lines(strings.ReplaceAll(r.stdout+r.stderr, "\r", "\n")) {
		r.want(!strings.Contains(line, "##[") && (ours.MatchString(line) || !strings.HasPrefix(strings.TrimSpace(line), "::")), "no command in %q", line)
	}
	return r
}

func TestTheAction(t *testing.T) {
	// Were a shell to read this, it would leave a file.
	const shell = "$(touch ran) `touch ran`; touch ran '\"; touch ran # *"
	w := newWorld(t, cluster.SmallBusyNode())
	config := "-" + shell + ".yaml"
	w.write(config, "repo: "+w.repo.FullName()+"\npath: "+path+"\n")

	w.step("a plan needs only a token that reads, and the repository's text is no command", func(w *world) {
		w.commit(files{path + "/kustomization.yaml": "commonAnnotations:\n  a: |\n    ::add-mask::x\n    ##[add-mask]x\nresources: [app.yaml]\n"})
		r := w.with("KUBECONFIG=none", "GITHUB_TOKEN=none").action(inputs{
			"config": config, "args": "  --dry-run\r\n\n--profile=minimal\n--author-name=" + shell,
			"token":      w.host.NewToken(githost.Grant{Kind: githost.Actions, Contents: githost.Read}),
			"kubeconfig": string(must(os.ReadFile(w.cluster.Kubeconfig))(w)),
		}, nil).ends(0, "done", "0").onlyOurCommands()
		r.wroteNothing().says(": :add-mask::x", "## [add-mask]x")
		r.want(containsAll(r.summary, []string{"## fluxstrap install: done", "Plan: install", "gotk-sync.yaml"}), "the plan in the summary:\n%s", r.summary)
	})
	w.step("a refusal fails the step, with an annotation beside a whole report", func(w *world) {
		r := w.action(inputs{"config": config, "args": "--profile=full\n--output=junit"}, nil).ends(3, "refused", "3").onlyOurCommands()
		var report struct {
			Failures int `xml:"failures,attr"`
		}
		r.want(xml.Unmarshal([]byte(r.stdout), &report) == nil && report.Failures == 2, "the check and the outcome to fail in JUnit")
		r.want(strings.Contains(r.stderr, "\n::error title=fluxstrap%3A capacity.fit::"), "an annotation")
	})
	w.step("a mistake in the config is marked at its line", func(w *world) {
		w.write("bad.yaml", "size: small\nprofil: minimal\n")
		w.action(inputs{"config": "bad.yaml"}, nil).ends(2, "usage", "2").says("::error title=fluxstrap,file=bad.yaml,line=2::")
	})
	w.step("no input is read as shell, or as a command to the runner", func(w *world) {
		for _, name := range slices.Sorted(maps.Keys(readYAML[actionFile](w, "action.yml").Inputs)) {
			given := inputs{"args": "--size=none"} // ends the run before it asks any server
			if name == "releases" {
				given["version"] = "v1.0.0"
			}
			given[name] = shell + "\n::add-mask::x\n##[add-mask]x\n--size=none"
			w.action(given, nil).onlyOurCommands().exits(2)
		}
		_, err := os.Stat(filepath.Join(w.home, "ran"))
		w.expect(os.IsNotExist(err), "no shell to have read an input")
	})
}

// actionlint knows nothing of an action that it would have to fetch.
func TestTheExampleUsesTheActionsInputs(t *testing.T) {
	action, uses := readYAML[actionFile](t, "action.yml"), 0
	for _, job := range readYAML[struct {
		Jobs map[string]struct{ Steps []actionStep }
	}](t, "docs/example-workflow.yaml").Jobs {
		for _, step := range job.Steps {
			if !strings.HasPrefix(step.Uses, "fluxstrap/fluxstrap@") {
				continue
			}
			uses++
			for name := range step.With {
				if _, known := action.Inputs[name]; !known {
					t.Errorf("the action has no input %s", name)
				}
			}
		}
	}
	if uses != 2 {
		t.Errorf("the example uses the action %d times; want it to plan and to install", uses)
	}
}
