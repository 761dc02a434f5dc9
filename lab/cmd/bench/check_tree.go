package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/fluxstrap/fluxstrap/lab/process"
)

const appsPerGroup = 29

// A tree is a generated repository. Each of its apps has 20 objects.
type tree struct {
	kustomizations int
	// split gives each object a file of its own. Otherwise a file has four.
	split bool
	// unlisted leaves out each app's kustomization.yaml, so that Flux generates one.
	unlisted bool
	// releases is the number of HelmReleases, which have real charts.
	releases int
}

// write writes Flux's own files, and a tree of Kustomizations below the root one. Each group applies a
// Namespace and its apps, and depends on the group before it. Each app has a patch and a variable.
func (t tree) write(ctx context.Context, dir, flux string) error {
	own, err := exec.CommandContext(ctx, flux, "install", "--export").Output()
	if err != nil {
		return err
	}
	files := map[string]string{
		clusterPath + "/flux-system/gotk-components.yaml": string(own),
		clusterPath + "/flux-system/gotk-sync.yaml":       sourceManifest + kustomization("flux-system", clusterPath, ""),
	}
	var group, dependsOn string
	for i := range t.kustomizations {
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
			contents := []string{strings.ReplaceAll(partManifests, "NAME", app+"-"+part)}
			if t.split {
				contents = strings.Split(contents[0], "---\n")
			}
			for n, content := range contents {
				name := fmt.Sprintf("%s-%d.yaml", part, n)
				files["apps/"+app+"/"+name] = content
				list += "- " + name + "\n"
			}
		}
		if !t.unlisted {
			files["apps/"+app+"/kustomization.yaml"] = list + appPatch
		}
	}
	placed := map[string]string{}
	for name, content := range files {
		placed[filepath.Join(dir, name)] = content
	}
	return writeFiles(placed)
}

func writeFiles(files map[string]string) error {
	for file, content := range files {
		if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
			return err
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// commitAndEdit makes a clone of a tree, with its objects packed as after a fetch. Then it adds an object to one app.
func commitAndEdit(ctx context.Context, dir string) error {
	for _, args := range []string{"init", "add --all", "commit --message Start", "repack -a -d"} {
		const settings = "-c user.name=bench -c user.email=bench@lab.test -c maintenance.auto=false "
		cmd := exec.CommandContext(ctx, "git", strings.Fields(settings+args)...)
		cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
		if _, err := process.Output(cmd); err != nil {
			return err
		}
	}
	file := filepath.Join(dir, "apps", "app-1", "web-0.yaml")
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	added := "---\napiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: added\n"
	return os.WriteFile(file, append(content, added...), 0o600)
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
