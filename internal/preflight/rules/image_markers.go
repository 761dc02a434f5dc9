package rules

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// ImageMarkers checks the comments that tell image-automation-controller which values to update.
func (Catalog) ImageMarkers() Rule {
	return Rule{IDs: []finding.ID{finding.BuildReference}, For: Check, Needs: Tree, Run: imageMarkers}
}

// markerLine captures the key of a line, and the namespace, name and part in its marker.
var markerLine = regexp.MustCompile(`^[\s-]*(\w+):[^#]+#\s*\{\s*"\$imagepolicy"\s*:\s*"([^":]+):([^":]+)(:\w+)?"`)

func imageMarkers(p *Pass) (findings finding.List) {
	e := whatExists(p)
	// Clusters share files, and often only one of them runs the automation.
	if e.byKind["ImageUpdateAutomation"] == nil {
		return nil
	}
	var inputs []string
	for _, b := range p.Tree.Builds() {
		inputs = append(inputs, b.Inputs...)
	}
	for _, file := range unique(inputs) {
		content, _ := p.Tree.Files.Read(file) // the build reports the error
		if !bytes.Contains(content, []byte("$imagepolicy")) {
			continue
		}
		for i, line := range strings.Split(string(content), "\n") {
			match := markerLine.FindStringSubmatch(line)
			if match == nil {
				continue
			}
			policy := target{"ImagePolicy", match[2], match[3]}
			for _, f := range slices.Concat(missingPolicy(p, e, policy), wrongPart(match[1], policy, match[4])) {
				findings = append(findings, f.At(file, i+1))
			}
		}
	}
	return findings
}

func missingPolicy(p *Pass, e *existing, policy target) finding.List {
	if e.has(policy) {
		return nil
	}
	known := map[scan.Ref]bool{}
	for _, other := range e.byKind[policy.kind] {
		known[other.ref()] = true
	}
	fix := unlistedFiles(p).fixFor(policy)
	switch similar := similarTo(policy.ref(), known); {
	case fix != "":
	case similar != "":
		fix = "correct the marker; did you mean " + strings.Replace(similar, "/", ":", 1) + "?"
	case e.incomplete:
		return nil
	default:
		fix = "correct the marker, or add that ImagePolicy to a Kustomization"
	}
	return one(finding.BuildReference.
		Warnf("a marker names %s, which nothing in the repository creates, so the image is never updated", policy).
		Fixf("%s", fix))
}

// wrongPart reports a marker that writes a whole image reference into a field for its tag or its name.
func wrongPart(key string, policy target, part string) finding.List {
	wanted := map[string]string{"tag": "tag", "newTag": "tag", "newName": "name"}[key]
	if wanted == "" || part != "" {
		return nil
	}
	return one(finding.BuildReference.
		Warnf("the marker for %s makes Flux write the image's name and tag into %s", policy, key).
		Fixf(`write "%s:%s:%s" in the marker`, policy.namespace, policy.name, wanted))
}
