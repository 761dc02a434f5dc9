package rules

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Unlisted finds manifests that no kustomization.yaml lists. People keep retired applications in that way,
// so only a file that the change adds is a warning. The rules about references report a file that is needed.
func (Catalog) Unlisted() Rule {
	return Rule{IDs: []finding.ID{finding.BuildUnlisted}, For: Check, Needs: Tree, Run: reportUnlisted}
}

func reportUnlisted(p *Pass) (findings finding.List) {
	var old []string
	reported := map[string]bool{}
	for _, f := range unlistedFiles(p) {
		if p.Change == nil || slices.Contains(p.Change.BaseFiles.Paths(), f.name) {
			old = append(old, f.name)
			continue
		}
		entry := path.Join(path.Dir(f.list), f.entry) // the files of a folder may be one entry
		if reported[entry] {
			continue
		}
		reported[entry] = true
		findings = append(findings, finding.BuildUnlisted.
			Warnf("%s is new, but no kustomization.yaml lists it, so Flux does not apply it", entry).At(f.name, 0).
			Fixf("add %s to the resources in %s; if it is not ready, add it as a comment", f.entry, f.list))
	}
	if old != nil {
		findings = append(findings, finding.BuildUnlisted.
			Passf("Flux does not apply %s that no kustomization.yaml lists", finding.Count(len(old), "file")).
			With(old...).AsMinor())
	}
	return findings
}

// An unlistedFile has manifests, and lies in or just below a folder whose kustomization.yaml does not mention it.
type unlistedFile struct {
	name string
	// list is that kustomization.yaml, and entry what it lacks.
	list, entry string
	targets     []target
}

type unlisted []unlistedFile

// fixFor is empty unless one of the files defines the target.
func (files unlisted) fixFor(t target) string {
	for _, f := range files {
		if slices.Contains(f.targets, t) {
			return fmt.Sprintf("%s defines it, but no kustomization.yaml lists that file; add %s to the resources in %s",
				f.name, f.entry, f.list)
		}
	}
	return ""
}

var (
	yamlFile    = regexp.MustCompile(`\.ya?ml$`)
	exampleFile = regexp.MustCompile(`(?i)example|sample|template|tmpl|patch`)
	pathInText  = regexp.MustCompile(`[\w./-]+`)
)

func isKustomizationFile(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

func unlistedFiles(p *Pass) (files unlisted) {
	read := map[string]bool{}
	// lists has the kustomization.yaml of each folder that is built, and builds a Kustomization that builds it.
	lists, builds := map[string]string{}, map[string]scan.Build{}
	for _, b := range p.Tree.Builds() {
		for _, name := range b.Inputs {
			read[name] = true
			if isKustomizationFile(name) && b.Err == nil {
				lists[path.Dir(name)], builds[path.Dir(name)] = name, b
			}
		}
	}
	var mentioned map[string][]string
	for _, name := range p.Tree.Files.Paths() {
		folder := path.Dir(name)
		if lists[folder] == "" {
			folder = path.Dir(folder)
		}
		if read[name] || lists[folder] == "" || !yamlFile.MatchString(name) || isKustomizationFile(name) {
			continue
		}
		if mentioned == nil {
			mentioned = mentionedPaths(p.Tree.Files)
		}
		f := unlistedFile{name: name, list: lists[folder], entry: name}
		if folder != "." {
			f.entry = name[len(folder)+1:]
		}
		mentions := mentioned[name]
		if own := path.Dir(name); own != folder {
			// A folder that nothing lists may have a kustomization.yaml of its own.
			if slices.Contains(mentions, own) {
				f.entry = path.Base(own)
			}
			mentions = slices.DeleteFunc(slices.Concat(mentions, mentioned[own]), func(by string) bool { return by == own })
		}
		if len(mentions) > 0 || exampleFile.MatchString(f.entry) {
			continue
		}
		f.targets = definedInFile(p.Tree.Files, name, namespaceNear(builds[folder], folder))
		if f.targets != nil {
			files = append(files, f)
		}
	}
	return files
}

// mentionedPaths returns, for each path, the folders whose kustomization.yaml mentions it, even in a comment.
// It reads those of other clusters too.
func mentionedPaths(files scan.Files) map[string][]string {
	mentioned := map[string][]string{}
	for _, name := range files.Paths() {
		if !isKustomizationFile(name) {
			continue
		}
		content, _ := files.Read(name) // a build that needs the file reports the error
		for _, word := range pathInText.FindAllString(string(content), -1) {
			to := path.Join(path.Dir(name), word)
			mentioned[to] = append(mentioned[to], path.Dir(name))
		}
	}
	return mentioned
}

// namespaceNear returns the namespace that a build is likely to give to a further object in a folder.
func namespaceNear(b scan.Build, folder string) string {
	for _, o := range b.Objects {
		if o.GetNamespace() != "" && (path.Dir(o.File) == folder || path.Dir(path.Dir(o.File)) == folder) {
			return o.GetNamespace()
		}
	}
	return b.Kustomization.Spec.TargetNamespace
}

// definedInFile returns nothing for a file that has no manifests. It skips a Secret in plain text,
// which is a model for one that people create by hand.
func definedInFile(files scan.Files, name, namespace string) (targets []target) {
	content, err := files.Read(name)
	if err == nil {
		_, err = flux.CheckYAML(name, content)
	}
	if err != nil {
		return nil
	}
	objects, _ := ssautils.ReadObjects(bytes.NewReader(content)) // any other YAML may be there
	for _, o := range objects {
		if o.GetNamespace() == "" {
			o.SetNamespace(namespace)
		}
		if !ssautils.IsSecret(o) || scan.IsSealed(o) {
			targets = append(targets, targetsOf(scan.Object{Unstructured: o})...)
		}
	}
	return targets
}
