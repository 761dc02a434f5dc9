package gitrepo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
)

// builder makes a commit by editing its parent's tree objects, and records the objects that it creates.
type builder struct {
	store storer.Storer
	made  []plumbing.Hash
}

// commit returns the snapshot that follows parent. It checks that only the edited paths differ.
func (b *builder) commit(parent *Snapshot, edits Edits, commit *object.Commit, author Author) (*Snapshot, error) {
	if err := cmp.Or(author.CheckParent(parent), parent.CheckEdits(edits)); err != nil {
		return nil, err
	}
	root, err := b.edit(parent.tree, edits)
	if err != nil {
		return nil, err
	}
	if commit.TreeHash, err = b.put(root); err != nil {
		return nil, err
	}
	if !parent.commit.IsZero() {
		commit.ParentHashes = []plumbing.Hash{parent.commit}
	}
	if err := author.sign(commit); err != nil {
		return nil, err
	}
	hash, err := b.put(commit)
	if err != nil {
		return nil, err
	}
	next, err := load(b.store, parent.Branch, hash)
	if err != nil {
		return nil, err
	}
	next.Branches = parent.Branches
	if changed := parent.Differences(next); !slices.Equal(changed, edits.Paths()) {
		return nil, fmt.Errorf("the commit would change %v, not the planned %v", changed, edits.Paths())
	}
	return next, nil
}

// edit applies edits to a tree, and returns the new tree. Their paths are relative to the tree.
func (b *builder) edit(hash plumbing.Hash, edits Edits) (*object.Tree, error) {
	entries := map[string]object.TreeEntry{}
	if !hash.IsZero() {
		tree, err := object.GetTree(b.store, hash)
		if err != nil {
			return nil, err
		}
		for _, entry := range tree.Entries {
			entries[entry.Name] = entry
		}
	}

	folders := map[string]Edits{}
	for path, content := range edits {
		name, rest, nested := strings.Cut(path, "/")
		switch {
		case nested && folders[name] == nil:
			folders[name] = Edits{rest: content}
		case nested:
			folders[name][rest] = content
		case content == nil:
			delete(entries, name)
		default:
			if err := b.putFile(entries, name, content); err != nil {
				return nil, err
			}
		}
	}
	for name, edits := range folders {
		if err := b.putFolder(entries, name, edits); err != nil {
			return nil, err
		}
	}

	tree := &object.Tree{}
	for _, entry := range entries {
		tree.Entries = append(tree.Entries, entry)
	}
	slices.SortFunc(tree.Entries, func(a, b object.TreeEntry) int { return cmp.Compare(sortName(a), sortName(b)) })
	return tree, nil
}

// sortName gives Git's order, in which a folder sorts as if its name ended in a slash.
func sortName(entry object.TreeEntry) string {
	if entry.Mode == filemode.Dir {
		return entry.Name + "/"
	}
	return entry.Name
}

func (b *builder) putFile(entries map[string]object.TreeEntry, name string, content []byte) error {
	mode := cmp.Or(entries[name].Mode, filemode.Regular)
	hash, err := b.put(blob(content))
	entries[name] = object.TreeEntry{Name: name, Mode: mode, Hash: hash}
	return err
}

func (b *builder) putFolder(entries map[string]object.TreeEntry, name string, edits Edits) error {
	tree, err := b.edit(entries[name].Hash, edits)
	if err != nil {
		return err
	}
	if len(tree.Entries) == 0 {
		delete(entries, name)
		return nil
	}
	hash, err := b.put(tree)
	entries[name] = object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: hash}
	return err
}

type encoder interface {
	Encode(plumbing.EncodedObject) error
}

func (b *builder) put(o encoder) (plumbing.Hash, error) {
	encoded := &plumbing.MemoryObject{}
	if err := o.Encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	if !slices.Contains(b.made, encoded.Hash()) {
		b.made = append(b.made, encoded.Hash())
	}
	return b.store.SetEncodedObject(encoded)
}

type blob []byte

func (b blob) Encode(o plumbing.EncodedObject) error {
	o.SetType(plumbing.BlobObject)
	w, err := o.Writer()
	if err == nil {
		_, err = w.Write(b)
	}
	return err
}
