package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

const defaultTimeout = 5 * time.Minute

// Error is bad usage or a bad config. It holds every problem that was found.
type Error struct{ Problems []error }

// Errorf returns an Error with one problem.
func Errorf(format string, args ...any) error {
	return &Error{Problems: []error{fmt.Errorf(format, args...)}}
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// layer orders the places that an option can come from; a higher one wins.
type layer int

const (
	unset layer = iota
	fromFile
	fromVariable
	fromFlag
)

type origin struct {
	layer layer
	place string
}

// Origin says where an option was set: "--version", "FLUXSTRAP_VERSION" or "fluxstrap.yaml:4: version".
func (c *Config) Origin(flag string) string { return cmp.Or(c.origins[flag].place, "--"+flag) }

// InFile reports whether an option's value comes from the config file.
func (c *Config) InFile(flag string) bool { return c.origins[flag].layer == fromFile }

// FromUser reports whether an option's value comes from a flag or an environment variable.
func (c *Config) FromUser(flag string) bool { return c.origins[flag].layer > fromFile }

// Load reads the file, if one is given, and lays variables and then changed flags over it.
// Even beside an error it returns what it understood, so that the error can be shown in the form asked for.
func Load(file string, flags *pflag.FlagSet) (*Config, error) {
	var problems *multierror.Error
	root := &yaml.Node{}
	if file != "" {
		if parsed, err := parse(file); err != nil {
			problems = multierror.Append(problems, err)
		} else {
			root = parsed
		}
	}
	clusters, shared := split(root, clustersKey)
	c, own := layered(file, shared, flags)
	switch {
	case clusters.Content != nil: // the shared keys are judged as part of each cluster, which may complete them
		own = c.loadFleet(clusters, shared, flags)
	case len(c.ClusterNames) > 0 && problems == nil:
		own = append(own, fmt.Errorf("%s: needs a config file with a clusters list", c.Origin("cluster-name")))
	}
	for i, problem := range own {
		if slices.IndexFunc(own, func(other error) bool { return other.Error() == problem.Error() }) == i {
			problems = multierror.Append(problems, problem)
		}
	}
	if problems.ErrorOrNil() != nil {
		return c, &Error{Problems: problems.Errors}
	}
	return c, nil
}

// layered lays variables and flags over the keys of a file.
func layered(file string, root *yaml.Node, flags *pflag.FlagSet) (*Config, []error) {
	c := &Config{File: file, origins: map[string]origin{}}
	problems := c.readFile(root)
	for _, o := range Options() {
		if err := c.overlay(o, flags.Lookup(o.Flag)); err != nil {
			problems = append(problems, err)
		}
	}
	problems = append(problems, c.validate()...)
	c.Patience, c.Timeout = c.Timeout, cmp.Or(c.Timeout, defaultTimeout)
	return c, problems
}

// overlay sets one option from its flag or variable. Viper never sees the file:
// it would fold the case of keys, and read the branch 1.10 as the number 1.1.
func (c *Config) overlay(o Option, flag *pflag.Flag) error {
	v := viper.New()
	v.MustBindEnv(o.Flag, o.Variable())
	from := origin{fromVariable, o.Variable()}
	if flag != nil && flag.Changed {
		if err := v.BindPFlag(o.Flag, flag); err != nil {
			return err
		}
		from = origin{fromFlag, "--" + o.Flag}
	}
	if !v.IsSet(o.Flag) {
		return nil
	}
	if from.layer == fromFlag && o.Type == reflect.TypeFor[secret.Value]() {
		c.Warnings = append(c.Warnings,
			fmt.Sprintf("other users of this machine can read --%s; set %s instead", o.Flag, o.Variable()))
	}

	value := reflect.New(o.Type)
	if err := v.UnmarshalKey(o.Flag, value.Interface()); err != nil {
		return fmt.Errorf("%s: %q is not %s", from.place, v.GetString(o.Flag), describe(o.Type))
	}
	o.field(c).Set(value.Elem())
	c.origins[o.Flag] = from
	return nil
}

// describe says what a value of the type looks like.
func describe(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return "a duration such as 90s or 5m"
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem())
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Int:
		return "a whole number"
	case t.Kind() == reflect.Slice:
		return "a list such as [a, b]"
	case t.Kind() == reflect.Struct:
		return "the keys " + strings.Join(names(keysOf(t)), ", ")
	case t.Kind() == reflect.Map:
		return "keys and values"
	}
	return "text"
}
