package scan

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
)

// keptScans is the number of scans after which a Cache forgets a build that none of them has used.
// It is enough for one cluster, and keeps the memory for a repository with many clusters bounded.
const keptScans = 8

// A Cache lets the scans of one command reuse each other's builds, also if they scan different commits.
// The zero value is empty, and a nil Cache keeps nothing. It is safe for concurrent use.
type Cache struct {
	mu     sync.Mutex
	scans  int
	builds map[recipe][]*cachedBuild
}

// A recipe is all that a build depends on besides its artifact.
type recipe struct {
	// shape is the part of the spec that kustomize sees, as JSON.
	shape string
	// wanted, enabled and keys describe its decryption.
	wanted, enabled bool
	keys            string
}

type cachedBuild struct {
	compiled
	// lastScan is the number of the last scan that used it.
	lastScan int
}

// startScan forgets the builds that have not been used for some time.
func (c *Cache) startScan() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scans++
	for r, builds := range c.builds {
		c.builds[r] = slices.DeleteFunc(builds, func(b *cachedBuild) bool { return b.lastScan+keptScans < c.scans })
	}
	maps.DeleteFunc(c.builds, func(_ recipe, builds []*cachedBuild) bool { return len(builds) == 0 })
}

// find returns a build that is the same as a new one from the artifact would be.
func (c *Cache) find(r recipe, a *artifact) (compiled, bool) {
	if c == nil {
		return compiled{}, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.builds[r] {
		if b.seen.holdFor(a) {
			b.lastScan = c.scans
			return b.compiled, true
		}
	}
	return compiled{}, false
}

// add keeps a build, unless it has used keys: what those decrypt stays in its own scan.
func (c *Cache) add(r recipe, out compiled) {
	if c == nil || r.enabled {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.builds == nil {
		c.builds = map[recipe][]*cachedBuild{}
	}
	c.builds[r] = append(c.builds[r], &cachedBuild{out, c.scans})
}

// substituted is what a substitution has made of a compiled path.
type substituted struct {
	substitution
	result Build
}

// fits reports whether another substitution has the same result. Strictness matters only for an unset variable.
func (s *substituted) fits(other substitution) bool {
	if len(s.result.Unset) == 0 {
		other.strict = s.strict
	}
	return reflect.DeepEqual(s.substitution, other)
}

// substitute gives b the objects after a substitution. It reuses the last result if the variables are the same.
func (c compiled) substitute(ctx context.Context, b *Build, sub substitution) {
	if len(c.objects) == 0 {
		sub.apply(ctx, b)
		return
	}
	last := c.substituted.Load()
	if last == nil || !last.fits(sub) {
		last = &substituted{sub, Build{Objects: slices.Clone(c.objects), Err: c.err}}
		sub.apply(ctx, &last.result)
		c.substituted.Store(last)
	}
	result := last.result
	b.Objects, b.Err, b.templates = slices.Clone(result.Objects), result.Err, result.templates
	b.Secrets, b.Unset = slices.Concat(b.Secrets, result.Secrets), slices.Concat(b.Unset, result.Unset)
	if result.Unknown != "" {
		b.doubt(result.Unknown)
	}
}
