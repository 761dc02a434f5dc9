// Package chart fetches, renders and installs the chart of a HelmRelease with Helm's SDK.
//
// It does each as source-controller 1.9 and helm-controller 1.6 would. helm-controller upgrades a release that it
// finds in storage, so any difference in the result would restart pods at that moment.
package chart

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/client-go/rest"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/base/signature"
)

// ErrUnreachable marks a chart repository or a registry that gave no answer. The chart may be fine.
var ErrUnreachable = errors.New("cannot be reached from here")

// ErrDenied marks a chart repository or a registry that rejects the credential, or needs one.
var ErrDenied = errors.New("access is denied")

// ErrUnverified marks a chart whose source asks for a signature that was not found to be good.
var ErrUnverified = errors.New("is not verified")

// Client works with the charts and the releases of one cluster.
type Client struct {
	// CA is trusted in addition to the system's authorities.
	CA []byte
	// Cluster is nil if there is none. Charts are then rendered for Helm's default version of Kubernetes.
	Cluster *rest.Config
	// Cache is nil if every chart is to be downloaded.
	Cache *Cache
}

// Release is a HelmRelease, with everything that it refers to.
type Release struct {
	*helmv2.HelmRelease
	Origin Origin
	// Values are spec.values merged with spec.valuesFrom.
	Values map[string]any
	Gates  Gates
}

// Origin says where a chart is. Files or Artifact, if set, says which kind of source has it.
// With neither, the source is a HelmRepository.
type Origin struct {
	// URL is that of a HelmRepository or an OCIRepository.
	URL    string
	Access Access
	// Chart is the chart's name in a HelmRepository, or its path in Files. Version may be a range.
	Chart, Version string
	// Verify is nil if the source asks for no signature. Only a chart in a registry can have one.
	Verify *signature.Policy

	// Artifact selects an artifact of an OCIRepository, and MediaType its layer.
	Artifact  *sourcev1.OCIRepositoryRef
	MediaType string

	// Files is the Git repository that contains the chart.
	Files Files
	// AddsCommit says that the chart's version gets the commit as its build metadata.
	AddsCommit bool
	// Repositories gives the access to the repository of a dependency.
	Repositories func(url string) Access

	// ValuesFiles replace the chart's default values.
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
}

// String names a chart that is not in Git. It leaves out the login and the query of the address.
func (o Origin) String() string {
	address, err := url.Parse(o.URL)
	if err != nil {
		address = &url.URL{}
	}
	if ref := o.Artifact; ref != nil {
		return strings.TrimSpace("chart " + printable(address).String() + " " + cmp.Or(ref.Digest, ref.SemVer, ref.Tag))
	}
	return strings.TrimSpace("chart "+o.Chart+" "+o.Version) + " of " + printable(address).String()
}

// Files is the tree of one commit.
type Files interface {
	Paths() []string
	Read(path string) ([]byte, error)
}

// Access is what the Secrets of a source contain.
type Access struct {
	Username string
	Password secret.Value
	// DockerConfigs are searched in their order for the registry's login.
	DockerConfigs   []secret.Value
	CA, Certificate []byte
	Key             secret.Value
	// Proxy is a URL with its login. It replaces the proxy in the environment variables.
	Proxy secret.Value
	// PassCredentials sends the password to any host that the repository's index lists.
	PassCredentials bool
	// PlainHTTP is for a registry with no TLS.
	PlainHTTP bool
	// MayBePlainHTTP is for a registry that may have no TLS. AnyCertificate accepts TLS that cannot be verified.
	MayBePlainHTTP, AnyCertificate bool
	// Private says that the source has credentials, which were left out.
	Private bool
}

// ReleaseName returns the name under which helm-controller stores a release. It shortens a name that Helm would reject.
func ReleaseName(hr *helmv2.HelmRelease) string {
	const longest, hashLength = 53, 12
	name := hr.GetReleaseName()
	if len(name) <= longest {
		return name
	}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	return name[:longest-hashLength-1] + "-" + hash[:hashLength]
}

// InstallsCRDs reports whether helm-controller creates the CRDs in the crds folder of a release's chart.
func InstallsCRDs(hr *helmv2.HelmRelease) bool {
	install := hr.GetInstall()
	return install.CRDs != helmv2.Skip && (install.CRDs != "" || !install.SkipCRDs)
}
