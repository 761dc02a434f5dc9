// Package sizing chooses which controllers run, and at what size. It is pure.
package sizing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Choice is a set of controllers at a size.
type Choice struct {
	Components []string
	Size       config.Size
}

// Profiles returns the named sets, smallest first.
func Profiles() []config.Profile {
	return []config.Profile{config.Minimal, config.Standard, config.Full}
}

// Of returns a profile's controllers. source-watcher is in none.
func Of(profile config.Profile) []string {
	switch profile {
	case config.Minimal:
		return flux.Core()
	case config.Full:
		return flux.Without(flux.Components(), []string{flux.SourceWatcher})
	}
	return []string{flux.Source, flux.Kustomize, flux.Helm, flux.Notification}
}

// Profile returns the profile that has exactly the choice's controllers; empty for none.
func (c Choice) Profile() config.Profile {
	for _, profile := range Profiles() {
		if slices.Equal(flux.Sorted(c.Components), Of(profile)) {
			return profile
		}
	}
	return ""
}

func (c Choice) String() string {
	text := flux.Short(c.Components)
	if profile := c.Profile(); profile != "" {
		text = fmt.Sprintf("%s (%s)", profile, text)
	}
	if c.Size == config.Small || c.Size == config.Large {
		text += ", size " + string(c.Size)
	}
	return text
}

// Named reports whether the user fixed the set of controllers. Such a set is never changed.
func Named(named config.Sizing) bool {
	return named.Controllers != nil || named.Profile != "" && named.Profile != config.Auto
}

// Start returns what the user asked for, laid over what is installed (nil for nothing),
// and the controllers that it had to add because another watches their CRDs.
func Start(named config.Sizing, installed *Choice) (choice Choice, added []string) {
	base := *cmp.Or(installed, &Choice{Of(config.Standard), config.DefaultSize})
	extras := flux.Without(base.Components, Of(config.Standard))
	components := flux.Without(base.Components, extras)
	switch {
	case named.Controllers != nil:
		components = named.Controllers
	case Named(named):
		components, extras = Of(named.Profile), nil
	}
	// A --components-extra that is left out keeps the installed extras; the flux CLI would delete their CRDs.
	if named.Extra != nil && (Named(named) || len(named.Extra) == 0) {
		extras = nil
	}

	choice = Choice{Size: cmp.Or(named.Size, base.Size)}.With(slices.Concat(components, extras, named.Extra)...)
	added = flux.Without(choice.Components, slices.Concat(components, extras, named.Extra))
	if slices.Equal(flux.Sorted(choice.Components), flux.Sorted(base.Components)) && installed != nil {
		choice.Components = base.Components // their order is part of the generated file
	}
	return choice, added
}

// With adds controllers, and the owners of the CRDs that those watch.
func (c Choice) With(components ...string) Choice {
	all := slices.Concat(c.Components, components, flux.Core())
	for _, kind := range flux.KindsFor(all) {
		all = append(all, kind.Owner)
	}
	c.Components = nil
	for _, component := range all {
		if !slices.Contains(c.Components, component) {
			c.Components = append(c.Components, component)
		}
	}
	return c
}

// Needs is what the repository asks of Flux.
type Needs struct {
	Components []string
	// Partial says that some of the repository could not be read, and may need more.
	Partial bool
}

// Shrink is auto's answer to a choice that does not fit: smaller requests, unless
// the user named a size, and then fewer controllers. It returns the first that fits.
func Shrink(choice Choice, named config.Sizing, needs Needs, fits func(Choice) bool) (Choice, bool) {
	choice.Size = cmp.Or(named.Size, config.Small)
	needed := Choice{}.With(slices.Concat(needs.Components, named.Extra)...).Components
	// notification-controller goes first: a repository is likelier to grow a HelmRelease than an Alert.
	for _, spare := range []string{flux.Notification, flux.Helm} {
		if fits(choice) || needs.Partial {
			break
		}
		if !slices.Contains(needed, spare) {
			choice.Components = flux.Without(choice.Components, []string{spare})
		}
	}
	return choice, fits(choice)
}

// Alternative is a smaller choice, with the flags that ask for it.
type Alternative struct {
	Choice
	Flags string
}

// Alternatives lists the least changes to a choice that fit and still serve the repository.
func Alternatives(choice Choice, needs Needs, fits func(Choice) bool) []Alternative {
	var found []Alternative
	try := func(c Choice, flags ...string) bool {
		ok := len(flux.Without(needs.Components, c.Components)) == 0 && fits(c)
		if ok {
			found = append(found, Alternative{c, strings.Join(flags, " ")})
		}
		return ok
	}
	const small = "--size small"
	smallFits := choice.Size != config.Small && try(Choice{choice.Components, config.Small}, small)
	for _, profile := range slices.Backward(Profiles()) {
		components, flag := Of(profile), "--profile "+string(profile)
		if len(components) >= len(choice.Components) || len(flux.Without(components, choice.Components)) > 0 {
			continue
		}
		if !try(Choice{components, choice.Size}, flag) && !smallFits && choice.Size != config.Small {
			try(Choice{components, config.Small}, flag, small)
		}
	}
	return found
}
