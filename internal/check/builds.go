package check

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

func (j *judge) failedBuilds() (findings finding.List) {
	noRemoteBases := Arguments(j.Controller)["--no-remote-bases"] == "true"
	for _, b := range j.builds {
		switch {
		case errors.Is(b.Err, scan.ErrUnset): // the check of variables says more
		case b.Err != nil:
			findings = append(findings, j.failedBuild(b))
		case b.RemoteBase != "" && noRemoteBases:
			id, name := j.subjectOf(b)
			findings = append(findings, id.
				Isf(j.status(b), "%s needs a remote base, which lockdown (--no-remote-bases) does not allow", name).
				With(b.RemoteBase).At(b.File, j.places.ofField(b.File, b.Ref(), "spec.path")).
				Fixf("copy the base into the repository, or give it its own GitRepository and Kustomization"))
		case b.SourceUnknown || b.Kustomization.Spec.KubeConfig != nil:
			j.cannotKnow(otherSource, b.Ref().String()+": "+b.Unknown)
		case b.Partial:
			j.cannotKnow(partialBuild, b.Ref().String()+": "+b.Unknown)
		}
	}
	return findings
}

// subjectOf returns the check that a build's failure belongs to, and what to call the build.
func (j *judge) subjectOf(b scan.Build) (finding.ID, string) {
	if j.isRoot(b) {
		return finding.BuildRoot, render.Dotted(render.Path(b.Kustomization))
	}
	return finding.BuildChild, b.Ref().String()
}

// buildPrefix matches the start of an error that names the folder, which two builds with one cause do not share.
var buildPrefix = regexp.MustCompile(`^build \S+: `)

func (j *judge) failedBuild(b scan.Build) finding.Finding {
	id, name := j.subjectOf(b)
	f := id.Isf(j.status(b), "%s does not build", name).With(buildPrefix.ReplaceAllString(b.Err.Error(), ""))
	path := render.Dotted(render.Path(b.Kustomization))
	if stray, ok := errors.AsType[*scan.NotManifestError](b.Err); ok {
		return id.Isf(j.status(b), "%s is not a Kubernetes manifest, and stops the build of %s", stray.File, name).
			With(stray.Err.Error()).At(stray.File, 0).
			Fixf("list it in .sourceignore, or move it out of %s", path)
	}
	if inFile, ok := errors.AsType[*scan.FileError](b.Err); ok {
		return f.At(inFile.File, inFile.Line).Fixf("correct %s", at(inFile.File, inFile.Line))
	}
	if _, ok := errors.AsType[*scan.PathError](b.Err); ok && b.File != "" {
		line := j.places.ofField(b.File, b.Ref(), "spec.path")
		return f.At(b.File, line).Fixf("correct spec.path in %s, or add that folder", at(b.File, line))
	} else if ok {
		return f.Fixf("correct the path, or add that folder")
	}
	file := cmp.Or(kustomizationFile(j.Files, render.Path(b.Kustomization)), b.File)
	return f.At(file, 0).Fixf("correct the kustomization or patch that this message is about, starting from %s",
		cmp.Or(file, path))
}

func kustomizationFile(files scan.Files, dir string) string {
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		if file := strings.TrimPrefix(dir+"/"+name, "./"); slices.Contains(files.Paths(), file) {
			return file
		}
	}
	return ""
}

// variables reports each variable that nothing sets once, however many objects use it.
func (j *judge) variables() (findings finding.List) {
	type use struct {
		scan.Build
		file string
	}
	var names []string
	uses := map[string][]use{}
	for _, b := range j.builds {
		for _, unset := range b.Unset {
			if uses[unset.Name] == nil {
				names = append(names, unset.Name)
			}
			uses[unset.Name] = append(uses[unset.Name], use{b, unset.File})
		}
	}
	for _, name := range names {
		id, status := finding.BuildVariables, finding.Warn
		effect := "Flux replaces it with an empty string; from Flux 2.9, the build fails"
		var places []string
		for _, u := range uses[name] {
			places = append(places, at(u.file, j.places.ofText(u.file, "${"+name))+" (Kustomization "+u.Ref().Name+")")
			if u.Err != nil && status != finding.Fail {
				status, effect = j.status(u.Build), "the build fails"
			}
			if u.Err != nil && j.Cluster != nil && j.isRoot(u.Build) {
				id = finding.BuildRoot // the check that --allow has to name for a root that does not build
			}
		}
		file := uses[name][0].file
		findings = append(findings, id.Isf(status, "nothing sets ${%s}, so %s", name, effect).
			With(j.first(5, slices.Compact(places))...).At(file, j.places.ofText(file, "${"+name)).
			Fixf("set it in spec.postBuild, give it a default as in ${%[1]s:=value}, or escape it as $${%[1]s}", name))
	}
	return findings
}

// ciphertexts finds SOPS files in Kustomizations that decrypt nothing.
func (j *judge) ciphertexts() (findings finding.List) {
	for _, b := range j.builds {
		if b.Kustomization.Spec.Decryption != nil {
			continue
		}
		var lines []string
		var first scan.Object
		status := j.sharedStatus(b)
		for _, o := range b.Objects {
			if effect := effectOfCiphertext(o); effect != "" {
				lines = append(lines, nameOf(o)+" in "+o.File+": "+effect)
				if first.Unstructured == nil {
					first = o
				}
				if effect == refused {
					status = j.status(b)
				}
			}
		}
		if lines == nil {
			continue
		}
		fix := "set spec.decryption in " + at(b.File, j.places.ofField(b.File, b.Ref(), "spec"))
		if j.isRoot(b) {
			fix = "run install with `sops: {}` in the config or with --sops-age-key-file, " +
				"or patch spec.decryption into the root Kustomization"
		}
		findings = append(findings, finding.BuildDecryption.
			Isf(status, "%s has no spec.decryption, but contains %s",
				b.Ref(), finding.Count(len(lines), "encrypted object")).
			With(j.first(5, lines)...).At(first.File, j.places.ofField(first.File, first.Ref(), "sops")).Fixf("%s", fix))
	}
	return findings
}

const refused = "Flux refuses to apply it"

// effectOfCiphertext says what Flux does with an object if it cannot decrypt; empty if the object is in order.
func effectOfCiphertext(o scan.Object) string {
	_, hasMetadata := o.Object["sops"]
	switch {
	case !scan.IsSealed(o.Unstructured) || scan.DecryptionDisabled(o.Unstructured):
		return ""
	case hasMetadata && ssautils.IsSecret(o.Unstructured):
		return refused
	case scan.IsBuiltIn(o.GroupVersionKind().Group):
		return "Flux would store the ciphertext as the value"
	case isFluxKind(o):
		return "the API server rejects it"
	}
	return "" // its own operator may decrypt it
}

// missing reports each Secret and ConfigMap that neither Git nor the cluster has once, with those that need it.
func (j *judge) missing() (findings finding.List) {
	if j.Cluster == nil {
		return nil // start lists them
	}
	var refs []scan.Ref
	users := map[scan.Ref][]scan.Ref{}
	for _, b := range j.builds {
		for _, ref := range b.Missing {
			if users[ref] == nil {
				refs = append(refs, ref)
			}
			users[ref] = append(users[ref], b.Ref())
		}
	}
	for _, ref := range refs {
		status, who := finding.Warn, "Kustomization "+users[ref][0].Name+" needs"
		if users[ref][0] == j.Tree.Root.Ref() {
			status = finding.Fail
		}
		var details []string
		if len(users[ref]) > 1 {
			who, details = finding.Count(len(users[ref]), "Kustomization")+" need", []string{j.names(8, users[ref])}
		}
		fix := "create it in namespace " + ref.Namespace + " first, or set " + j.keyFor(ref) + " in the config"
		if j.keyFor(ref) == sopsKey {
			fix = "run install with --sops-age-key-file FILE, or create the Secret in namespace " + ref.Namespace + " first"
		}
		findings = append(findings, finding.BuildInputs.
			Isf(status, "%s %s, which is neither in Git nor in the cluster", who, ref).With(details...).
			Fixf("%s", fix))
	}
	return findings
}

const sopsKey = "`sops`"

// keyFor returns the config key that supplies a Secret or ConfigMap.
func (j *judge) keyFor(ref scan.Ref) string {
	decrypts := func(b scan.Build) bool {
		d := b.Kustomization.Spec.Decryption
		return d != nil && d.SecretRef != nil && d.SecretRef.Name == ref.Name && b.Ref().Namespace == ref.Namespace
	}
	switch {
	case ref.Kind == "ConfigMap":
		return "`configMaps`"
	case ref.Namespace == j.Tree.Root.Ref().Namespace &&
		(ref.Name == j.Given.AgeSecret || slices.ContainsFunc(j.builds, decrypts)):
		return sopsKey
	}
	return "`secrets`"
}
