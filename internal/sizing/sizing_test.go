package sizing

import (
	"slices"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

const (
	minimal  = "minimal (source, kustomize)"
	standard = "standard (source, kustomize, helm, notification)"
	small    = ", size small"
)

func within(milliCPU int) func(Choice) bool {
	return func(c Choice) bool {
		each := map[config.Size]int{config.Small: 25, config.DefaultSize: 100}
		return len(c.Components)*each[c.Size] <= milliCPU
	}
}

func TestStart(t *testing.T) {
	installed := &Choice{[]string{flux.Kustomize, flux.Source, flux.SourceWatcher}, config.Small}
	for _, tt := range []struct {
		named       config.Sizing
		installed   *Choice
		want, added string
	}{
		{config.Sizing{}, nil, standard, ""},
		{config.Sizing{Profile: config.Auto}, installed, "kustomize, source, source-watcher" + small, ""},
		{config.Sizing{Controllers: flux.Core()}, installed, "kustomize, source, source-watcher" + small, ""},
		{config.Sizing{Extra: []string{flux.Helm}}, installed, "kustomize, source, source-watcher, helm" + small, ""},
		{config.Sizing{Extra: []string{}}, installed, "minimal (kustomize, source)" + small, ""},
		{config.Sizing{Profile: config.Minimal, Size: config.DefaultSize}, installed, minimal, ""},
		{config.Sizing{Profile: config.Minimal, Extra: []string{flux.ImageAutomation}}, nil, "source, kustomize, image-automation, image-reflector", "image-reflector"},
	} {
		if got, added := Start(tt.named, tt.installed); got.String() != tt.want || flux.Short(added) != tt.added {
			t.Errorf("%+v: got %s, adding %v", tt.named, got, added)
		}
	}
}

func TestShrink(t *testing.T) {
	for _, tt := range []struct {
		named config.Sizing
		needs Needs
		room  int
		want  string // empty if nothing fits
	}{
		{room: 100, want: standard + small},
		{room: 75, want: "source, kustomize, helm" + small},
		{room: 75, needs: Needs{Components: []string{flux.Notification}}, want: "source, kustomize, notification" + small},
		{room: 200, named: config.Sizing{Size: config.DefaultSize}, want: minimal},
		{room: 75, needs: Needs{Partial: true}},
		{room: 49},
	} {
		got, ok := Shrink(Choice{Of(config.Standard), config.DefaultSize}, tt.named, tt.needs, within(tt.room))
		if ok != (tt.want != "") || ok && got.String() != tt.want {
			t.Errorf("%+v: got %s, %t", tt, got, ok)
		}
	}
}

func TestAlternatives(t *testing.T) {
	for _, tt := range []struct {
		room        int
		needs, want []string
	}{
		{250, nil, []string{"--size small", "--profile minimal"}},
		{100, []string{flux.Helm}, []string{"--profile standard --size small"}},
		{49, nil, nil},
	} {
		var got []string
		for _, a := range Alternatives(Choice{Of(config.Full), config.DefaultSize}, Needs{Components: tt.needs}, within(tt.room)) {
			got = append(got, a.Flags)
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%+v: got %q", tt, got)
		}
	}
}
