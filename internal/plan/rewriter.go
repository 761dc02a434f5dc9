package plan

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/upgrade"
)

// A rewriter moves the files that one cluster uses to the APIs of the Flux that it gets.
type rewriter struct {
	target upgrade.APIs
	// files is the repository before the rewrite.
	files  *gitrepo.Snapshot
	parsed map[string]*upgrade.File
	// own are the files that this cluster's Kustomizations read.
	own map[string]bool
	// lookalikes are the kinds of other API groups, without the group. Crossplane has a Bucket v1beta1, for example.
	lookalikes map[schema.GroupVersionKind]bool
	neighbours []*neighbour
}

// rewritten is the result of one pass over the files.
type rewritten struct {
	edits gitrepo.Edits
	// converted lists the fields that changed, by file.
	converted map[string][]string
	// refused lists the lines that a person must change, and shared those that another cluster could not read.
	refused, shared []string
}

// include adds the files that a tree reads.
func (r *rewriter) include(tree *scan.Result) {
	for _, b := range allBuilds(tree) {
		for _, file := range b.Inputs {
			r.own[file] = true
		}
		for _, o := range b.Objects {
			if kind := o.GroupVersionKind(); r.target[kind.GroupKind()] == nil {
				r.lookalikes[schema.GroupVersionKind{Version: kind.Version, Kind: kind.Kind}] = true
			}
		}
	}
}

func allBuilds(tree *scan.Result) []scan.Build {
	return slices.Concat(tree.Builds(), tree.Live, tree.FromLive)
}

// parse returns nil for a file that is not YAML. The build that read the file has checked its size.
func (r *rewriter) parse(name string) *upgrade.File {
	if _, known := r.parsed[name]; !known && path.Base(name) != render.ComponentsFile {
		r.parsed[name], _ = upgrade.Parse(r.files.Content(name))
	}
	return r.parsed[name]
}

// kindsOf returns Flux's kinds that a mention can mean. The target of a patch may lack the group or the kind.
func (r *rewriter) kindsOf(written schema.GroupVersionKind) (kinds []schema.GroupVersionKind) {
	for kind := range r.target {
		sameGroup := written.Group == kind.Group || written.Group == "" && !r.lookalikes[written]
		if sameGroup && (written.Kind == kind.Kind || written.Kind == "") {
			kinds = append(kinds, kind.WithVersion(written.Version))
		}
	}
	return kinds
}

// A use is a mention of one of Flux's kinds in a file.
type use struct {
	upgrade.Mention
	file string
}

func (r *rewriter) usesIn(files map[string]bool) map[schema.GroupVersionKind][]use {
	uses := map[schema.GroupVersionKind][]use{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if f := r.parse(name); f != nil {
			for _, m := range f.Mentions() {
				for _, kind := range r.kindsOf(m.GroupVersionKind) {
					uses[kind] = append(uses[kind], use{m, name})
				}
			}
		}
	}
	return uses
}

// A move is the new version for one old version of a kind, and the places that get it.
type move struct {
	to   string
	uses []use
}

// chooseMoves picks one new version for each old one, so that patches and their targets still agree.
// It also lists the shared files for which no version suits every cluster.
func (r *rewriter) chooseMoves() (moves map[schema.GroupVersionKind]move, blocked []string) {
	moves = map[schema.GroupVersionKind]move{}
	for kind, uses := range r.usesIn(r.own) {
		if r.target.Successor(kind) == "" {
			continue
		}
		readers, uses := r.readersOf(kind, uses)
		var theirs []upgrade.APIs
		for _, n := range readers {
			theirs = append(theirs, n.apis)
		}
		to := r.target.Successor(kind, theirs...)
		encrypted := slices.ContainsFunc(uses, func(u use) bool { return u.Encrypted })
		switch {
		case r.target.Serves(kind) && (to == "" || encrypted): // it can wait for a later upgrade
		case to != "":
			moves[kind] = move{to, uses}
		default:
			blocked = append(blocked, r.explainBlock(kind, uses, readers)...)
		}
	}
	slices.Sort(blocked)
	return moves, slices.Compact(blocked)
}

// readersOf returns the other clusters that read one of the uses. It adds the uses of those that must follow.
func (r *rewriter) readersOf(kind schema.GroupVersionKind, uses []use) ([]*neighbour, []use) {
	var readers []*neighbour
	for {
		next := slices.IndexFunc(r.neighbours, func(n *neighbour) bool {
			return !slices.Contains(readers, n) && slices.ContainsFunc(uses, n.reads)
		})
		if next < 0 {
			return readers, uses
		}
		readers = append(readers, r.neighbours[next])
		if r.neighbours[next].follows {
			uses = slices.Concat(uses, r.usesIn(r.neighbours[next].inputs)[kind])
		}
	}
}

func (r *rewriter) explainBlock(kind schema.GroupVersionKind, uses []use, readers []*neighbour) (lines []string) {
	for _, n := range readers {
		if r.target.Successor(kind, n.apis) != "" {
			continue
		}
		u := uses[slices.IndexFunc(uses, n.reads)]
		lines = append(lines, fmt.Sprintf("%s:%d: %s must become %s, which Flux %s in %s cannot read",
			u.file, u.Line, kind.Kind+" "+kind.Version, r.target.Successor(kind), n.version, n.path))
	}
	return lines
}

// rewrite makes one pass over the files.
func (r *rewriter) rewrite() rewritten {
	moves, blocked := r.chooseMoves()
	result := rewritten{edits: gitrepo.Edits{}, converted: map[string][]string{}, shared: blocked}
	files := maps.Clone(r.own)
	for _, m := range moves {
		for _, u := range m.uses {
			files[u.file] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f := r.parse(name)
		if f == nil {
			continue
		}
		out := f.Rewrite(func(written schema.GroupVersionKind) (to string) {
			for _, kind := range r.kindsOf(written) {
				if slices.ContainsFunc(moves[kind].uses, func(u use) bool { return u.file == name }) {
					to = max(to, moves[kind].to)
				}
			}
			return to
		})
		for _, note := range out.Refused {
			result.refused = append(result.refused, note.In(name))
		}
		if !bytes.Equal(out.Content, r.files.Content(name)) {
			result.edits[name], result.converted[name] = out.Content, nil
			for _, note := range out.Converted {
				result.converted[name] = append(result.converted[name], fmt.Sprintf("line %d: %s", note.Line, note.Text))
			}
		}
	}
	return result
}

// lostFields lists the fields that the new release lacks, in the built objects whose files specified an old version.
func (r *rewriter) lostFields(built []scan.Object) (lines []string) {
	for _, o := range built {
		isOld := func(m upgrade.Mention) bool {
			return m.GroupKind() == o.GroupVersionKind().GroupKind() && r.target.Successor(m.GroupVersionKind) != ""
		}
		f := r.parse(o.File)
		if o.Encrypted || f == nil || !slices.ContainsFunc(f.Mentions(), isOld) {
			continue
		}
		for _, field := range r.target.Lost(o.Unstructured) {
			text := fmt.Sprintf("%s has %s, which the new API lacks", ssautils.FmtUnstructured(o.Unstructured), field)
			if line := f.LineOf(o.GetKind(), field); line > 0 {
				lines = append(lines, upgrade.Note{Line: line, Text: text}.In(o.File))
			} else {
				lines = append(lines, o.File+": "+text+"; a patch adds it")
			}
		}
	}
	return lines
}
