package e2e

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// refusalsBeforeTheFirstInstall needs a cluster without Flux, and leaves it so.
func refusalsBeforeTheFirstInstall(w *world) {
	withTransformer := func(w *world, line string) *world {
		return w.withFiles(files{path + "/kustomization.yaml": "resources:\n  - app.yaml\n" + line + "\n"})
	}
	for _, transformer := range []string{"namespace: prod", "namePrefix: prod-"} {
		w.try("a kustomization.yaml with "+transformer+" is refused by its line", func(w *world) {
			withTransformer(w, transformer).minimal("--dry-run").refused("build.root", path+"/kustomization.yaml:3")
		})
	}
	w.try("a kustomization.yaml may set the namespace of Flux", func(w *world) {
		withTransformer(w, "namespace: flux-system").passes()
	})

	for _, notAFolder := range []struct {
		kind   string
		change githost.Change
	}{
		{"a symbolic link", githost.Change{Symlinks: files{path: "../common"}}},
		{"a file", githost.Change{Files: files{path: "This is not a folder.\n"}}},
	} {
		w.try("a path that is "+notAFolder.kind+" is refused before a key is added", func(w *world) {
			w = w.withRepo(githost.RepoOptions{Files: files{"common/app.yaml": configMap("app")}})
			must(w.repo.Commit(w.Context(), w.branch(), notAFolder.change))(w)
			w.minimal().refused("build.root", path)
			w.expect(len(w.keys()) == 0, "no deploy key")
		})
	}

	w.try("only what a browser adds is removed from the address of a repository", func(w *world) {
		address := w.host.Hostname + "/" + w.repo.FullName()
		preflight := func(repo string) *result {
			return w.text("preflight", "--repo", repo, "--path", path, "--profile", "minimal")
		}
		preflight("oci://" + address).exits(2)
		preflight("https://" + address + "/sub/other").exits(2)
		preflight("https://" + address + "/tree/main/" + path).ok()
	})

	w.try("a small manifest whose YAML aliases expand to gigabytes is refused", func(w *world) {
		w = w.withFiles(files{path + "/aliases.yaml": nestedAliases(8, 9)}).with("GOGC=100")
		// The limit on memory, in KiB, protects the machine if fluxstrap does expand the aliases.
		limited := []string{"-c", `ulimit -d 1000000 && exec "$@"`, "sh", binary}
		args := slices.Concat(limited, w.target("install", "--profile", "minimal", "-o", "json"))
		w.exec(w.command("/bin/sh", args...), nil).refused("build.root", "aliases.yaml")
	})
}

// nestedAliases returns a manifest with lists, each of which refers several times to the list before it.
func nestedAliases(levels, width int) string {
	body := "data:\n  l0: &l0 [text]\n"
	for level := 1; level <= levels; level++ {
		aliases := slices.Repeat([]string{fmt.Sprint("*l", level-1)}, width)
		body += fmt.Sprintf("  l%d: &l%d [%s]\n", level, level, strings.Join(aliases, ","))
	}
	return manifest(workload("aliases"), body)
}
