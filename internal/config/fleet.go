package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	clustersKey  = "clusters"
	clustersHelp = "the clusters of a fleet; each can override any top-level key"
)

// Member holds the keys that only an entry of `clusters` has.
type Member struct {
	Name string `yaml:"name" required:"true" help:"name of the cluster; by default also its kubeconfig context, and its folder under clusters/"`
	Wave int    `yaml:"wave" help:"clusters of one wave run in parallel, after all lower waves have succeeded (default 1)"`
}

// Cluster is one member of a fleet, with the whole of its configuration.
type Cluster struct {
	Member
	*Config
}

// split takes the named keys out of a mapping.
func split(mapping *yaml.Node, keys ...string) (taken, rest *yaml.Node) {
	taken, rest = &yaml.Node{
		Kind: yaml.MappingNode, Tag: "!!map", Line: mapping.Line,
	}, &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"}
	for name, value := range pairs(mapping) {
		to := rest
		if slices.Contains(keys, name.Value) {
			to = taken
		}
		to.Content = append(to.Content, name, value)
	}
	return taken, rest
}

// loadFleet gives each cluster the shared keys with its own in their place, and then the variables and flags.
func (c *Config) loadFleet(listed, shared *yaml.Node, flags *pflag.FlagSet) []error {
	w := walker{Config: c}
	entries := listed.Content[1]
	switch {
	case len(listed.Content) > 2:
		w.rejectf(listed.Content[2], clustersKey, "is set twice")
	case entries.Kind != yaml.SequenceNode || len(entries.Content) == 0:
		w.rejectf(entries, clustersKey, "expected a list such as [{name: staging}, {name: production, wave: 2}]")
		return w.problems
	}
	for i, entry := range entries.Content {
		path := fmt.Sprintf("%s[%d]", clustersKey, i)
		if entry = cmp.Or(entry.Alias, entry); entry.Kind != yaml.MappingNode {
			w.rejectf(entry, path, "expected keys and values, such as `name: staging`")
			continue
		}
		identity, own := split(entry, names(keysOf(reflect.TypeFor[Member]()))...)
		member := w.member(identity, path)
		cfg, problems := layered(c.File, inherit(shared, own), flags)
		w.problems = append(w.problems, problems...)

		cfg.HasFeatures, cfg.Context, cfg.Path = true, cmp.Or(cfg.Context, member.Name), cmp.Or(cfg.Path,
			"clusters/"+member.Name)
		c.Fleet = append(c.Fleet, Cluster{member, cfg})
	}
	if w.problems != nil {
		return w.problems
	}
	return c.selectClusters()
}

func (w *walker) member(node *yaml.Node, path string) (m Member) {
	w.walk(node, reflect.TypeFor[Member](), path, nil)
	switch {
	case node.Decode(&m) != nil: // the walk has said why
	case len(validation.IsValidLabelValue(m.Name)) > 0, m.Name == "" && w.problems == nil:
		w.rejectf(node, path, "a name has up to 63 letters, digits, dashes, dots and underscores; "+
			"for a context such as %q, use the key context", m.Name)
	case m.Name != "" && slices.ContainsFunc(w.Fleet, func(other Cluster) bool { return other.Name == m.Name }):
		w.rejectf(node, path, "%s is listed twice", m.Name)
	case m.Wave < 0:
		w.rejectf(node, path, "a wave must not be negative")
	}
	m.Wave = cmp.Or(m.Wave, 1)
	return m
}

// inherit replaces a shared key whole, and with it the key that says the same thing another way.
func inherit(shared, own *yaml.Node) *yaml.Node {
	rivals := map[string]string{"profile": "components", "components": "profile", "repo": "url", "url": "repo"}
	var replaced []string
	for name := range pairs(own) {
		replaced = append(replaced, name.Value, rivals[name.Value])
	}
	_, merged := split(shared, replaced...)
	merged.Content = append(merged.Content, own.Content...)
	return merged
}

// selectClusters keeps those that --cluster-name names, in the order of their waves.
func (c *Config) selectClusters() (problems []error) {
	var all []string
	for _, cluster := range c.Fleet {
		all = append(all, cluster.Name)
	}
	for _, name := range c.ClusterNames {
		if !slices.Contains(all, name) {
			problems = append(problems,
				fmt.Errorf("%s: %s has no cluster %q; it has: %s", c.Origin("cluster-name"), c.File, name, strings.Join(all, ", ")))
		}
	}
	c.Fleet = slices.DeleteFunc(c.Fleet,
		func(m Cluster) bool { return len(c.ClusterNames) > 0 && !slices.Contains(c.ClusterNames, m.Name) })
	slices.SortStableFunc(c.Fleet, func(a, b Cluster) int { return cmp.Compare(a.Wave, b.Wave) })

	for _, flag := range []string{"context", "path"} {
		if c.origins[flag].layer > fromFile && len(c.Fleet) > 1 {
			return append(problems,
				fmt.Errorf("%s would apply to every cluster in %s; choose one with --cluster-name", c.Origin(flag), c.File))
		}
	}
	for i, m := range c.Fleet {
		if j := slices.IndexFunc(c.Fleet,
			func(o Cluster) bool { return o.Context == m.Context && o.Namespace == m.Namespace }); j < i {
			problems = append(problems,
				fmt.Errorf("%s: clusters %s and %s have the same context, %s", c.File, c.Fleet[j].Name, m.Name, m.Context))
		}
	}
	return problems
}
