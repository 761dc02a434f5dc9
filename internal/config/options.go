package config

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Option describes one field of Config, as its tags declare it.
type Option struct {
	Flag, Short string
	// Key is the option's name in a file; empty if a file may not set it.
	Key     string
	Help    string
	Choices []string
	Type    reflect.Type

	index []int
}

// Options returns every option, in the order of Config's fields.
func Options() []Option {
	var options []Option
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Config]()) {
		if flag := field.Tag.Get("flag"); flag != "" {
			options = append(options, Option{
				Flag:    flag,
				Short:   field.Tag.Get("short"),
				Key:     strings.TrimPrefix(field.Tag.Get("yaml"), "-"),
				Help:    field.Tag.Get("help"),
				Choices: choices(field.Tag.Get("choices")),
				Type:    field.Type,
				index:   field.Index,
			})
		}
	}
	return options
}

func choices(tag string) []string {
	switch tag {
	case "":
		return nil
	case "controllers":
		return flux.Components()
	case "providers":
		var names []string
		for _, name := range ProviderNames() {
			names = append(names, string(name))
		}
		return names
	case "checks":
		var ids []string
		for _, id := range finding.Waivable() {
			ids = append(ids, string(id))
		}
		return ids
	}
	return strings.Split(tag, ",")
}

// Variable returns the name of the option's environment variable.
func (o Option) Variable() string {
	return "FLUXSTRAP_" + strings.ToUpper(strings.ReplaceAll(o.Flag, "-", "_"))
}

func (o Option) field(c *Config) reflect.Value {
	return reflect.ValueOf(c).Elem().FieldByIndex(o.index)
}

// group returns the name of the struct that declares the option.
func (o Option) group() string { return reflect.TypeFor[Config]().Field(o.index[0]).Name }

// GroupAnnotation is the key under which a flag carries its group's name, for the help.
const GroupAnnotation = "group"

// AddFlags gives a command the flags of the named options. A name is either one
// flag, such as "timeout", or a struct of Config, such as "Target", for all of its flags.
func AddFlags(cmd *cobra.Command, names ...string) {
	for _, o := range Options() {
		if slices.Contains(names, o.Flag) || slices.Contains(names, o.group()) {
			o.addFlag(cmd)
		}
	}
}

func (o Option) addFlag(cmd *cobra.Command) {
	flags, help := cmd.Flags(), o.Help
	if o.Choices != nil && o.Type.Kind() == reflect.String {
		help = strings.Join(o.Choices, "|") + ": " + help
	}
	switch {
	case o.Type == reflect.TypeFor[time.Duration]():
		flags.DurationP(o.Flag, o.Short, 0, help)
	case o.Type.Kind() == reflect.Bool, o.Type == reflect.TypeFor[*bool]():
		flags.BoolP(o.Flag, o.Short, false, help)
	case o.Type.Kind() == reflect.Int:
		flags.IntP(o.Flag, o.Short, 0, help)
	case o.Type.Kind() == reflect.Slice:
		flags.StringSliceP(o.Flag, o.Short, nil, help)
	default:
		flags.StringP(o.Flag, o.Short, "", help)
	}
	// Both calls fail only for a flag that does not exist.
	_ = flags.SetAnnotation(o.Flag, GroupAnnotation, []string{o.group()})
	if o.Choices != nil {
		_ = cmd.RegisterFlagCompletionFunc(o.Flag, cobra.FixedCompletions(o.Choices, cobra.ShellCompDirectiveNoFileComp))
	}
}
