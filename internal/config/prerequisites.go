package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// Prerequisite is something of the repository that is installed before Flux. Exactly one field is set.
type Prerequisite struct {
	Path        string `yaml:"path,omitempty" help:"a folder of the repository, built as Flux would, with SOPS files decrypted"`
	CRDsOf      string `yaml:"crdsOf,omitempty" help:"a HelmRelease, as namespace/name, of whose chart only the CRDs are installed"`
	HelmRelease string `yaml:"helmRelease,omitempty" help:"a HelmRelease, as namespace/name, that Flux takes over later"`
}

// Release returns the HelmRelease that the prerequisite specifies; empty for a folder.
func (p Prerequisite) Release() string { return cmp.Or(p.HelmRelease, p.CRDsOf) }

// String returns the prerequisite as a config file has it.
func (p Prerequisite) String() string {
	switch {
	case p.Path != "":
		return "path: " + p.Path
	case p.CRDsOf != "":
		return "crdsOf: " + p.CRDsOf
	}
	return "helmRelease: " + p.HelmRelease
}

// Operator has the options for a repository that describes Flux with a FluxInstance.
type Operator struct {
	OperatorChart string       `flag:"operator-chart" yaml:"operatorChart" help:"oci:// address of the Flux Operator's chart, with an optional :version, for a repository with no HelmRelease of it (default: the published chart)"`
	OCICreds      secret.Value `flag:"oci-creds" yaml:"-" help:"user:password@host for the registry of an OCI root, or of a chart whose source has no Secret"`
}

// OCILogin is a credential for one registry.
type OCILogin struct {
	Host, Username string
	Password       secret.Value
}

// OCILogin returns the parts of --oci-creds. They are empty if it is not given.
func (o Operator) OCILogin() OCILogin {
	text := o.OCICreds.Reveal()
	at := strings.LastIndex(text, "@")
	username, password, _ := strings.Cut(text[:max(at, 0)], ":")
	return OCILogin{Host: text[at+1:], Username: username, Password: secret.Value(password)}
}

// Given reports whether an option or a feature was set anywhere.
func (c *Config) Given(name string) bool {
	_, given := c.origins[name]
	return given
}

var (
	chartAddress = regexp.MustCompile(`^oci://[\w.-]+(:\d+)?(/[\w.-]+)+(:[\w.+-]+)?$`)
	registryHost = regexp.MustCompile(`^[\w.-]+(:\d+)?$`)
)

func (v *validator) prerequisites() {
	if v.OperatorChart != "" && !chartAddress.MatchString(v.OperatorChart) {
		v.rejectf("operator-chart", "expected an address such as oci://registry.example.com/charts/flux-operator:0.59.0")
	}
	if login := v.OCILogin(); v.OCICreds != "" && (login.Password == "" || !registryHost.MatchString(login.Host)) {
		v.rejectf("oci-creds", "expected user:password@host, such as robot:secret@registry.example.com")
	}
	for i := range v.Prerequisites {
		p, place := &v.Prerequisites[i], fmt.Sprintf("prerequisites[%d]", i)
		set := slices.DeleteFunc([]string{p.Path, p.CRDsOf, p.HelmRelease}, func(text string) bool { return text == "" })
		if len(set) != 1 {
			v.rejectf(place, "give exactly one of path, crdsOf and helmRelease")
			continue
		}
		namespace, name, _ := strings.Cut(set[0], "/")
		if p.Path != "" {
			clean, err := CleanPath(p.Path)
			if err != nil {
				v.rejectf(place+".path", "%v", err)
			}
			p.Path = clean
		} else if validation.IsDNS1123Label(namespace) != nil || validation.IsDNS1123Subdomain(name) != nil {
			v.rejectf(place, "%q is not a HelmRelease's namespace/name, such as kube-system/cilium", set[0])
		}
		if slices.Index(v.Prerequisites, *p) < i {
			v.rejectf(place, "%s is listed twice", p)
		}
	}
}
