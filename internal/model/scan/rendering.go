package scan

// Rendering is what helm-controller would make of a HelmRelease. Package model adds these to a Result.
type Rendering struct {
	Release
	// In is the Kustomization that applies the HelmRelease, or the release that brings it.
	In Ref
	// Name is the chart's name and version. It is empty if the chart could not be loaded.
	Name string
	// CRDs are those that are installed from the chart's crds folder. They are not part of the release.
	CRDs []Object
	// BesideCRDs names the other objects in that folder.
	BesideCRDs []string
	// ExternalSchemas says that a values schema refers to a URL or a file.
	ExternalSchemas bool
	// Objects are those of the release, and Hooks those that run on an install. All have the HelmRelease's File.
	Objects, Hooks []Object
	// HasDeleteHooks says that an uninstall runs something.
	HasDeleteHooks bool
	// UnusedValues are the keys in spec.values that the chart does not read.
	UnusedValues []UnusedValue

	// Err is set if the release certainly fails. ErrField is the part of the HelmRelease that it is about.
	Err      error
	ErrField string
	// Unknown says why the chart was not rendered, although it may be fine.
	Unknown error
	// Doubt says why the real objects may differ from these. It is empty if they cannot.
	Doubt string
}

// UnusedValue is a key in spec.values, with dots, and the chart's key that was probably meant, if any.
type UnusedValue struct{ Key, Nearest string }

// IsRendered reports whether Objects has the objects of the release.
func (r Rendering) IsRendered() bool { return r.Err == nil && r.Unknown == nil }

// RenderingOf returns the Rendering of a HelmRelease if its chart was rendered, and else nil.
func (r *Result) RenderingOf(release Ref) *Rendering {
	for i := range r.Releases {
		if r.Releases[i].IsRendered() && r.Releases[i].GetName() == release.Name && r.Releases[i].Ref() == release {
			return &r.Releases[i]
		}
	}
	return nil
}
