package config

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// DefaultFile is read when it is in the current folder and no other file is named. So is its other spelling.
const (
	DefaultFile   = "fluxstrap.yaml"
	otherSpelling = "fluxstrap.yml"
)

// Find returns the config file to read: the named one, else the default file of a folder if it is there.
func Find(named, dir string) (file string, found bool, err error) {
	if named = cmp.Or(named, os.Getenv("FLUXSTRAP_CONFIG")); named != "" {
		return named, false, nil
	}
	file, err = DefaultIn(dir)
	return file, file != "", err
}

// DefaultIn returns the default file of a folder; empty if it has none.
func DefaultIn(dir string) (string, error) {
	long, short := filepath.Join(dir, DefaultFile), filepath.Join(dir, otherSpelling)
	switch {
	case exists(long) && exists(short):
		return "", Errorf("both %s and %s exist; remove one of them, or choose one with -f", long, short)
	case exists(long):
		return long, nil
	case exists(short):
		return short, nil
	}
	return "", nil
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// Recognise returns those of the files that are configs, whatever their names are. It knows a config by the
// comments that init writes. In the given folders, beside the schema and by the default name, its keys count too.
func Recognise(files []string, folders ...string) (configs []string) {
	for _, file := range files {
		if filepath.Base(file) == SchemaFile {
			folders = append(folders, filepath.Dir(file))
		}
	}
	for _, file := range files {
		if extension := filepath.Ext(file); extension != ".yaml" && extension != ".yml" {
			continue
		}
		name := filepath.Base(file)
		isLikely := name == DefaultFile || name == otherSpelling || slices.Contains(folders, filepath.Dir(file))
		if ownComment.Match(startOf(file)) || isLikely && hasOwnKeys(file) {
			configs = append(configs, file)
		}
	}
	return configs
}

// ownComment matches one of the lines that Marshal writes, among the comments at the start of a file.
var ownComment = regexp.MustCompile(`^\x{feff}?(?:\s*(?:#.*|---\s*|\x60{3}.*)\n)*\s*# *` +
	`(?:yaml-language-server: *\$schema=\S*` + regexp.QuoteMeta(SchemaFile) + `|Apply with: fluxstrap install)`)

// startOf returns the first bytes of a file. If it cannot be read, a build that needs it reports that.
func startOf(file string) []byte {
	f, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	start, _ := io.ReadAll(io.LimitReader(f, 4096))
	return start
}

// hasOwnKeys is true for a file that specifies a repository and its clusters, mostly with keys that a config has.
func hasOwnKeys(file string) bool {
	own := append(names(keysOf(reflect.TypeFor[Config]())), clustersKey)
	has, known := topKeys(file), 0
	for key := range has {
		if slices.Contains(own, key) {
			known++
		}
	}
	return (has["repo"] || has["url"]) && (has["path"] || has[clustersKey]) && !has["kind"] && 4*known >= 3*len(has)
}

var keyAtLineStart = regexp.MustCompile(`(?m)^(\w+):`)

// topKeys also works on a file that does not parse, so that a config with a mistake is reported and not skipped.
func topKeys(file string) map[string]bool {
	keys := map[string]bool{}
	root, err := parse(file)
	if err != nil {
		for _, match := range keyAtLineStart.FindAllSubmatch(startOf(file), -1) {
			keys[string(match[1])] = true
		}
		return keys
	}
	for key := range pairs(root) {
		keys[key.Value] = true
	}
	return keys
}

// LoadAll is Load for a file, which may be empty, and for other files that each describe more clusters.
// The result lists the clusters of all of them in its Fleet. With --path or --cluster-name, only the files that
// describe that cluster count.
func LoadAll(file string, others []string, flags *pflag.FlagSet) (*Config, error) {
	others = slices.DeleteFunc(slices.Clone(others), func(other string) bool { return isSameFile(file, other) })
	given, _ := layered("", &yaml.Node{}, flags) // Load reports the problems
	if name := clusterAt(given.Path, append([]string{file}, others...)); name != "" && len(given.ClusterNames) == 0 {
		given.ClusterNames = []string{name}
		if err := flags.Set("cluster-name", name); err != nil {
			return given, err
		}
	}
	if given.Path != "" || len(given.ClusterNames) > 0 {
		others = slices.DeleteFunc(others, func(other string) bool { return !describes(other, given) })
		if len(others) > 0 && !describes(file, given) {
			file, others = others[0], others[1:]
		}
	}
	first, err := Load(file, flags)
	if err != nil || len(others) == 0 {
		return first, err
	}

	all, problems := *first, []error{}
	all.Fleet = first.Clusters()
	for _, other := range others {
		c, err := Load(other, flags)
		if invalid, ok := errors.AsType[*Error](err); ok {
			problems = append(problems, invalid.Problems...)
		} else if c.Clusters() == nil {
			all.Warnings = append(all.Warnings, other+" has no path, so it does not say which cluster to check")
		}
		for _, cluster := range c.Clusters() {
			if slices.ContainsFunc(all.Fleet, func(earlier Cluster) bool { return earlier.Name == cluster.Name }) {
				cluster.Name += " (" + filepath.ToSlash(other) + ")"
			}
			all.Fleet = append(all.Fleet, cluster)
		}
	}
	if len(problems) > 0 {
		return &all, &Error{Problems: problems}
	}
	return &all, nil
}

// Clusters returns the fleet, or else the one cluster that has the config's path as its name.
func (c *Config) Clusters() []Cluster {
	if c.Fleet == nil && c.Path != "" {
		return []Cluster{{Member: Member{Name: c.Path}, Config: c}}
	}
	return c.Fleet
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// An outline has the keys that say which clusters a config describes.
type outline struct {
	Path     string
	Clusters []struct{ Name, Path string }
}

func outlineOf(file string) (keys outline) {
	if root, err := parse(file); err == nil {
		_ = root.Decode(&keys) // Load reports a value of the wrong type
	}
	return keys
}

// clusterAt returns the name of the cluster that has a path in the fleet of one of the files, or nothing.
func clusterAt(path string, files []string) string {
	for _, file := range files {
		keys := outlineOf(file)
		for _, cluster := range keys.Clusters {
			if own, _ := CleanPath(cmp.Or(cluster.Path, keys.Path, "clusters/"+cluster.Name)); path != "" && own == path {
				return cluster.Name
			}
		}
	}
	return ""
}

// describes reports whether a file has the path, or one of the cluster names, that the command line gives.
func describes(file string, given *Config) bool {
	keys := outlineOf(file)
	for _, cluster := range keys.Clusters {
		if slices.Contains(given.ClusterNames, cluster.Name) {
			return true
		}
	}
	path, _ := CleanPath(strings.TrimSpace(keys.Path))
	return len(given.ClusterNames) == 0 && keys.Clusters == nil && keys.Path != "" && path == given.Path
}
