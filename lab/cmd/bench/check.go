package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// checkRow names the rows of check, which need no cluster.
	checkRow = "check"

	treeSize = 300
	// checkMemory is the goal for the peak, in MiB.
	checkMemory  = 300
	appsPerGroup = 29
)

// measureCheck returns the rows that compare check with `flux build`, and with itself on ten times the tree.
func (b *bench) measureCheck(ctx context.Context) ([]string, error) {
	var dirs [2]string
	for i, size := range []int{treeSize, 10 * treeSize} {
		dirs[i] = filepath.Join(b.lab.Dir, fmt.Sprint("tree-", size))
		if err := b.writeTree(ctx, dirs[i], size); err != nil {
			return nil, err
		}
	}
	commands := []struct {
		dir, program, args, says string
	}{
		{dirs[0], b.fluxstrap, "check", fmt.Sprintf("built %d Kustomizations", treeSize+1)},
		{
			dirs[0], b.lab.Tools.Flux,
			"build kustomization flux-system --recursive --dry-run --path ./" + clusterPath +
				" --kustomization-file " + clusterPath + "/flux-system/gotk-sync.yaml" +
				" --local-sources GitRepository/flux-system/flux-system=.",
			fmt.Sprintf("name: app-%d-worker", treeSize-1),
		},
		{dirs[1], b.fluxstrap, "check", fmt.Sprintf("built %d Kustomizations", 10*treeSize+1)},
	}
	samples := make([][]sample, len(commands))
	order := []int{0, 1, 2}
	for range b.pairs {
		for _, i := range order {
			c := commands[i]
			cmd := exec.CommandContext(ctx, c.program, strings.Fields(c.args)...)
			cmd.Dir, cmd.Env = c.dir, []string{"HOME=" + b.lab.Dir, "TMPDIR=" + b.lab.Dir}
			measured, err := timeCommand(cmd, c.says)
			if err != nil {
				return nil, err
			}
			_, _ = fmt.Fprintf(b.log, "  %s in %s: %s\n", filepath.Base(c.program), filepath.Base(c.dir), measured)
			samples[i] = append(samples[i], measured)
		}
		slices.Reverse(order)
	}
	beside := row{
		title: "`check` on 300 Kustomizations and 6,000 objects, against `flux build`", goal: 0.5, peakGoal: checkMemory,
	}
	growth := row{title: "`check` on ten times that tree, against `check` on the first", goal: 12}
	return []string{beside.line(samples[0], samples[1]), growth.line(samples[2], samples[0])}, nil
}

// timeCommand counts a run only if it succeeds, and says what shows that it has done all of the work.
func timeCommand(cmd *exec.Cmd, says string) (sample, error) {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return sample{}, err
	}
	peak, err := waitForPeak(cmd)
	took := time.Since(start)
	if err != nil || !strings.Contains(output.String(), says) {
		return sample{}, fmt.Errorf("%s should succeed and say %q (%w):\n%.2000s", cmd, says, err, output.String())
	}
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return sample{seconds: took.Seconds(), cpu: cpu.Seconds(), mebibytes: peak}, nil
}

// writeTree writes Flux's own files, and a tree of Kustomizations below the root one. Each group applies a
// Namespace and its apps, and depends on the group before it. Each app has a patch and a variable.
func (b *bench) writeTree(ctx context.Context, dir string, kustomizations int) error {
	own, err := exec.CommandContext(ctx, b.lab.Tools.Flux, "install", "--export").Output()
	if err != nil {
		return err
	}
	files := map[string]string{
		clusterPath + "/flux-system/gotk-components.yaml": string(own),
		clusterPath + "/flux-system/gotk-sync.yaml":       sourceManifest + kustomization("flux-system", clusterPath, ""),
	}
	var group, dependsOn string
	for i := range kustomizations {
		if i%(appsPerGroup+1) == 0 {
			group = fmt.Sprint("group-", i)
			files[clusterPath+"/"+group+".yaml"] = kustomization(group, "groups/"+group, dependsOn)
			files["groups/"+group+"/namespace.yaml"] = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: " + group + "\n"
			dependsOn = "  dependsOn:\n  - name: " + group + "\n"
			continue
		}
		app := fmt.Sprint("app-", i)
		files["groups/"+group+"/"+app+".yaml"] = kustomization(app, "apps/"+app,
			"  targetNamespace: "+group+"\n  postBuild:\n    substitute:\n      DOMAIN: example.test\n")
		list := "resources:\n"
		for _, part := range []string{"web", "api", "cache", "queue", "worker"} {
			files["apps/"+app+"/"+part+".yaml"] = strings.ReplaceAll(partManifests, "NAME", app+"-"+part)
			list += "- " + part + ".yaml\n"
		}
		files["apps/"+app+"/kustomization.yaml"] = list + appPatch
	}
	for name, content := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
			return err
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func kustomization(name, path, fields string) string {
	return `---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: ` + name + `
  namespace: flux-system
spec:
  interval: 10m
  path: ./` + path + `
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
` + fields
}

const sourceManifest = `---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: flux-system
  namespace: flux-system
spec:
  interval: 1m
  ref:
    branch: main
  url: ssh://git@git.test/acme/fleet
`

const appPatch = `patches:
- target:
    kind: Deployment
    name: .*-web
  patch: |
    - op: replace
      path: /spec/replicas
      value: 3
`

// partManifests are four objects. An app has five such parts.
const partManifests = `apiVersion: v1
kind: ServiceAccount
metadata:
  name: NAME
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: NAME
data:
  address: https://NAME.${DOMAIN}
  level: info
---
apiVersion: v1
kind: Service
metadata:
  name: NAME
spec:
  selector:
    app: NAME
  ports:
  - name: http
    port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
spec:
  replicas: 1
  selector:
    matchLabels:
      app: NAME
  template:
    metadata:
      labels:
        app: NAME
    spec:
      serviceAccountName: NAME
      containers:
      - name: main
        image: registry.test/NAME:1.0.0
        envFrom:
        - configMapRef:
            name: NAME
        ports:
        - containerPort: 80
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
`
