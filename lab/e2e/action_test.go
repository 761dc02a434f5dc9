package e2e

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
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
	for name := range given {
		_, known := action.Inputs[name]
		w.expect(known, "the action to have the input %s", name)
	}
	values, jobToken := map[string]string{}, w.host.NewToken(githost.Grant{Kind: githost.Actions, Contents: githost.Read})
	values["${{ github.token }}"] = jobToken
	for name, input := range action.Inputs {
		values["${{ inputs."+name+" }}"] = cmp.Or(given[name], values[input.Default], input.Default)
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
		if step.Uses == "actions/cache@v4" { // only GitHub can run it
			continue
		}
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
	w := newWorld(t, cluster.SmallBusyNode()).with("GITHUB_TOKEN=")
	config := "-" + shell + ".yaml"
	w.write(config, "repo: "+w.repo.FullName()+"\npath: "+path+"\n")

	w.try("a plan needs only a token that reads, and the repository's text is no command", func(w *world) {
		w.commit(files{path + "/kustomization.yaml": "commonAnnotations:\n  a: |\n    ::add-mask::x\n    ##[add-mask]x\nresources: [app.yaml]\n"})
		r := w.with("KUBECONFIG=none").action(inputs{
			"config": config, "args": "  --dry-run\r\n\n--profile=minimal\n--author-name=" + shell,
			"kubeconfig": string(must(os.ReadFile(w.cluster.Kubeconfig))(w)),
		}, nil).ends(0, "done", "0").onlyOurCommands()
		r.wroteNothing().says(": :add-mask::x", "## [add-mask]x")
		r.want(containsAll(r.summary, []string{"## fluxstrap install: done", "Plan: install", "gotk-sync.yaml"}), "the plan in the summary:\n%s", r.summary)
	})
	w.try("a token in the step's env comes before the job's, and after the input", func(w *world) {
		given := inputs{"config": config, "args": "--dry-run\n--profile=minimal"}
		for _, name := range []string{"GITHUB_TOKEN", "GH_TOKEN"} {
			w.with(name+"=ghp_wrong").action(given, nil).ends(3, "refused", "3").says("rejects the token from " + name)
		}
		given["token"] = w.host.Token
		w.with("GITHUB_TOKEN=ghp_wrong").action(given, nil).ends(0, "done", "0")
	})
	w.try("a refusal fails the step, with an annotation beside a whole report", func(w *world) {
		r := w.action(inputs{"config": config, "token": w.host.Token, "args": "--profile=full\n--output=junit"}, nil).ends(3, "refused", "3").onlyOurCommands()
		var report struct {
			Failures int `xml:"failures,attr"`
		}
		r.want(xml.Unmarshal([]byte(r.stdout), &report) == nil && report.Failures == 2, "the check and the outcome to fail in JUnit")
		r.want(strings.Contains(r.stderr, "\n::error title=fluxstrap%3A capacity.fit::"), "an annotation")
	})
	w.try("a mistake in the config is marked at its line", func(w *world) {
		w.write("bad.yaml", "size: small\nprofil: minimal\n")
		w.action(inputs{"config": "bad.yaml"}, nil).ends(2, "usage", "2").says("::error title=fluxstrap,file=bad.yaml,line=2::")
	})
	w.try("no input is read as shell, or as a command to the runner", func(w *world) {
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
	w.step("the example workflow", exampleWorkflow)
}

// exampleInputs returns what a job of the example gives to the action, with its secrets filled in. The binary is the one on PATH.
func (w *world) exampleInputs(job string, secrets *strings.Replacer) inputs {
	w.Helper()
	type workflow struct {
		Jobs map[string]struct{ Steps []actionStep }
	}
	steps := readYAML[workflow](w, "docs/example-workflow.yaml").Jobs[job].Steps
	given := steps[slices.IndexFunc(steps, func(s actionStep) bool { return strings.HasPrefix(s.Uses, "fluxstrap/fluxstrap@") })].With
	for name, value := range given {
		given[name] = secrets.Replace(value)
	}
	given["version"] = ""
	return given
}

func exampleWorkflow(w *world) {
	w.check(w.repo.Protect(w.Context(), "main", githost.Ruleset))
	w.write("fluxstrap.yaml", "repo: "+w.repo.FullName()+"\npath: "+path+"\nprofile: minimal\nauth: github-app\n")
	app := must(w.host.NewApp(githost.AppOptions{Contents: githost.Write, PullRequests: githost.Write}))(w)
	kubeconfig := string(must(os.ReadFile(w.cluster.Kubeconfig))(w))
	secrets := strings.NewReplacer("${{ secrets.KUBECONFIG }}", kubeconfig,
		"${{ vars.FLUX_APP_ID }}", fmt.Sprint(app.ID), "${{ secrets.FLUX_APP_PRIVATE_KEY }}", app.Key)
	install := w.exampleInputs("install", secrets)

	w.step("checks a pull request against its base, with no secret", func(w *world) {
		checkPullRequest(w, w.exampleInputs("check", strings.NewReplacer()))
	})
	w.step("waits for the merge, which fails the step only on request", func(w *world) {
		r := w.action(install, nil).ends(0, "waiting", "5")
		url := r.outputs["pull-request-url"]
		r.want(strings.HasSuffix(url, fmt.Sprint("/", w.pulls()[0].Number)) && strings.Contains(r.summary, url), "the request's URL, not %q", url)
		r.says("::notice title=fluxstrap::Waiting for")
		install["fail-on-waiting"] = "true"
		w.action(install, nil).ends(5, "waiting", "5")
	})
	w.step("a job that is cancelled lets fluxstrap finish its sentence", func(w *world) {
		var waiting atomic.Bool
		w.onProgress = func(text string) { waiting.CompareAndSwap(false, strings.Contains(text, "/pull/")) }
		install["args"] += "\n--wait"
		w.action(install, func(shell *os.Process) {
			w.await("the run to name its request", waiting.Load)
			w.check(shell.Signal(os.Interrupt))
		}).ends(130, "interrupted", "130")
	})
}

// checkPullRequest runs the action in a checkout of a merge commit that deletes one object and breaks another.
func checkPullRequest(w *world, given inputs) {
	checkout := *w
	checkout.home = w.TempDir()
	w = &checkout
	git := func(args ...string) string {
		identity := []string{"-c", "user.name=Dev", "-c", "user.email=dev@example.com"}
		return strings.TrimSpace(w.exec(w.command("git", append(identity, args...)...), nil).ok().stdout)
	}
	w.write("fluxstrap.yaml", "path: "+path+"\n")
	w.write(path+"/kept.yaml", configMap("kept")+configMap("gone"))
	git("init", "--initial-branch", "main")
	git("add", "fluxstrap.yaml", path)
	git("commit", "--message", "Base")
	git("switch", "--create", "change")
	w.write(path+"/kept.yaml", manifest(workload("kept"), "immutable: 3"))
	git("commit", "--all", "--message", "Change")
	git("switch", "--detach", "main")
	git("merge", "--no-ff", "change", "--message", "Merge")

	job := w.with("KUBECONFIG=none", "GITHUB_EVENT_NAME=pull_request", "GITHUB_SHA="+git("rev-parse", "HEAD"))
	r := job.action(given, nil).ends(3, "refused", "3").onlyOurCommands()
	r.wroteNothing().says("build.schema,file=" + path + "/kept.yaml,line=")
	deletion, failure := strings.Index(r.summary, "ConfigMap/default/gone"), strings.Index(r.summary, "build.schema")
	r.want(deletion >= 0 && deletion < failure, "the deletion at the top of the summary:\n%s", r.summary)
}
