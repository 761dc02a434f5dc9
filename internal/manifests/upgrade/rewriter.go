package upgrade

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// A Rewriter moves the files that one cluster uses to the APIs of the Flux that it gets.
type Rewriter struct {
	// Neighbours limit the versions for the files that they read too.
	Neighbours []*Neighbour
	// Back says that the Flux is an older one. Only the versions that it does not serve are then moved.
	Back bool

	target APIs
	// content reads the repository as it is before the rewrite.
	content func(file string) []byte
	parsed  map[string]*File
	// own are the files that this cluster's Kustomizations read.
	own map[string]bool
	// lookalikes are the kinds of other API groups, without the group. Crossplane has a Bucket v1beta1, for example.
	lookalikes map[schema.GroupVersionKind]bool
}

// NewRewriter returns a Rewriter that includes no file yet.
func NewRewriter(target APIs, content func(file string) []byte) *Rewriter {
	return &Rewriter{
		target: target, content: content, parsed: map[string]*File{},
		own: map[string]bool{}, lookalikes: map[schema.GroupVersionKind]bool{},
	}
}

// A Neighbour is another cluster that follows the same branch.
type Neighbour struct {
	Path, Version string
	APIs          APIs
	// Inputs are the files that its Kustomizations read.
	Inputs map[string]bool
	// Follows says that its patches depend on the old version of a shared file, so its own files must move too.
	Follows bool
}

func (n *Neighbour) reads(u use) bool { return n.Inputs[u.file] }

// Pass is the result of one pass over the files.
type Pass struct {
	Edits map[string][]byte
	// Converted lists the fields that changed, by file.
	Converted map[string][]string
	// Refused lists the lines that a person must change, and Shared those that another cluster could not read.
	Refused, Shared []string
}

// Include adds the files that a build reads, and the objects that it yields.
func (r *Rewriter) Include(files []string, objects []*unstructured.Unstructured) {
	for _, file := range files {
		r.own[file] = true
	}
	for _, o := range objects {
		if kind := o.GroupVersionKind(); r.target[kind.GroupKind()] == nil {
			r.lookalikes[schema.GroupVersionKind{Version: kind.Version, Kind: kind.Kind}] = true
		}
	}
}

// parse returns nil for a file that is not YAML. The build that read the file has checked its size.
func (r *Rewriter) parse(name string) *File {
	if _, known := r.parsed[name]; !known && path.Base(name) != render.ComponentsFile {
		r.parsed[name], _ = (&File{target: r.target}).with(r.content(name))
	}
	return r.parsed[name]
}

// next returns the version that a kind moves to, which the other releases serve too. It is empty for none.
func (r *Rewriter) next(kind schema.GroupVersionKind, others ...APIs) string {
	if !r.Back {
		return r.target.Successor(kind, others...)
	}
	if !r.target.Removed(kind) {
		return ""
	}
	return r.target.Successor(kind.GroupKind().WithVersion("v0alpha1"), others...)
}

// kindsOf returns Flux's kinds that a mention can mean. The target of a patch may lack the group or the kind.
func (r *Rewriter) kindsOf(written schema.GroupVersionKind) (kinds []schema.GroupVersionKind) {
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
	Mention
	file string
}

func (r *Rewriter) usesIn(files map[string]bool) map[schema.GroupVersionKind][]use {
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
func (r *Rewriter) chooseMoves() (moves map[schema.GroupVersionKind]move, blocked []string) {
	moves = map[schema.GroupVersionKind]move{}
	for kind, uses := range r.usesIn(r.own) {
		if r.next(kind) == "" {
			continue
		}
		readers, uses := r.readersOf(kind, uses)
		var theirs []APIs
		for _, n := range readers {
			theirs = append(theirs, n.APIs)
		}
		to := r.next(kind, theirs...)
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
func (r *Rewriter) readersOf(kind schema.GroupVersionKind, uses []use) ([]*Neighbour, []use) {
	var readers []*Neighbour
	for {
		next := slices.IndexFunc(r.Neighbours, func(n *Neighbour) bool {
			return !slices.Contains(readers, n) && slices.ContainsFunc(uses, n.reads)
		})
		if next < 0 {
			return readers, uses
		}
		readers = append(readers, r.Neighbours[next])
		if r.Neighbours[next].Follows {
			uses = slices.Concat(uses, r.usesIn(r.Neighbours[next].Inputs)[kind])
		}
	}
}

func (r *Rewriter) explainBlock(kind schema.GroupVersionKind, uses []use, readers []*Neighbour) (lines []string) {
	for _, n := range readers {
		if r.next(kind, n.APIs) != "" {
			continue
		}
		u := uses[slices.IndexFunc(uses, n.reads)]
		lines = append(lines, fmt.Sprintf("%s:%d: %s must become %s, which Flux %s in %s cannot read",
			u.file, u.Line, kind.Kind+" "+kind.Version, r.next(kind), n.Version, n.Path))
	}
	return lines
}

// Pass makes one pass over the files.
func (r *Rewriter) Pass() Pass {
	moves, blocked := r.chooseMoves()
	result := Pass{Edits: map[string][]byte{}, Converted: map[string][]string{}, Shared: blocked}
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
		rewrite := f.Rewrite
		if r.Back { // the restored files have the old fields on purpose
			rewrite = f.Move
		}
		out := rewrite(func(written schema.GroupVersionKind) (to string) {
			for _, kind := range r.kindsOf(written) {
				if slices.ContainsFunc(moves[kind].uses, func(u use) bool { return u.file == name }) {
					to = max(to, moves[kind].to)
				}
			}
			return to
		})
		for _, note := range out.Refused {
			result.Refused = append(result.Refused, note.In(name))
		}
		if !bytes.Equal(out.Content, r.content(name)) {
			result.Edits[name], result.Converted[name] = out.Content, nil
			for _, note := range out.Converted {
				result.Converted[name] = append(result.Converted[name], fmt.Sprintf("line %d: %s", note.Line, note.Text))
			}
		}
	}
	return result
}

// LostFields lists the fields of a built object that the new release lacks, if its file specified an old version.
func (r *Rewriter) LostFields(o *unstructured.Unstructured, file string) (lines []string) {
	isOld := func(m Mention) bool {
		return m.GroupKind() == o.GroupVersionKind().GroupKind() && r.next(m.GroupVersionKind) != ""
	}
	f := r.parse(file)
	if f == nil || !slices.ContainsFunc(f.Mentions(), isOld) {
		return nil
	}
	for _, field := range r.target.Lost(o) {
		text := fmt.Sprintf("%s has %s, which the new API lacks", ssautils.FmtUnstructured(o), field)
		if line := f.LineOf(o.GetKind(), field); line > 0 {
			lines = append(lines, Note{Line: line, Text: text}.In(file))
		} else {
			lines = append(lines, file+": "+text+"; a patch adds it")
		}
	}
	return lines
}
