package chart

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	helmregistry "helm.sh/helm/v4/pkg/registry"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/fluxstrap/fluxstrap/internal/base/signature"
)

const ociScheme = sourcev1.OCIRepositoryPrefix

// FindArtifact returns nil if the registry has the artifact that the origin selects, and gives access to it.
func (c *Client) FindArtifact(ctx context.Context, o Origin) error {
	repository, err := c.openRegistry(ctx, o.URL, o.Access)
	if err != nil {
		return err
	}
	reference, err := selectArtifact(ctx, repository, o)
	if err == nil {
		_, err = repository.Resolve(ctx, reference)
	}
	return classify(repository.Reference.Registry, err)
}

// pullVersion pulls a HelmRepository's chart from its address in a registry.
func (c *Client) pullVersion(ctx context.Context, url string, o Origin) (packaged, error) {
	o.URL, o.MediaType = url, helmregistry.ChartLayerMediaType
	return c.pull(ctx, o)
}

// pull returns the chart in an artifact.
//
// The tag is read once. The signature is checked for the digest of that manifest, and the chart for the digest that
// the manifest lists. So a tag that moves cannot replace the chart that was verified.
func (c *Client) pull(ctx context.Context, o Origin) (_ packaged, err error) {
	repository, err := c.openRegistry(ctx, o.URL, o.Access)
	if err != nil {
		return packaged{}, err
	}
	defer func() { err = classify(repository.Reference.Registry, err) }()
	selectReference := selectArtifact
	if o.Artifact == nil {
		selectReference = selectChartTag
	}
	reference, err := selectReference(ctx, repository, o)
	if err != nil {
		return packaged{}, err
	}
	descriptor, text, err := oras.FetchBytes(ctx, repository, reference, oras.DefaultFetchBytesOptions)
	if err != nil {
		return packaged{}, err
	}
	if o.Verify != nil {
		if err := c.verify(ctx, *o.Verify, signature.Artifact{Repository: repository, Manifest: descriptor}); err != nil {
			return packaged{}, fmt.Errorf("%s:%s %w: %w", o.URL, reference, ErrUnverified, err)
		}
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return packaged{}, fmt.Errorf("the manifest of %s: %w", o.URL, err)
	}
	i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool {
		return o.MediaType == "" || layer.MediaType == o.MediaType
	})
	switch {
	case i < 0:
		return packaged{}, fmt.Errorf("%s:%s has no layer of type %s", o.URL, reference, cmp.Or(o.MediaType, "any"))
	case manifest.Layers[i].Size > maxDownload:
		return packaged{}, fmt.Errorf("%s:%s is larger than %d MiB, which is the limit", o.URL, reference, maxDownload>>20)
	}
	archive, err := content.FetchAll(ctx, repository, manifest.Layers[i])
	return packaged{archive, descriptor.Digest.Encoded()}, err
}

func (c *Client) verify(ctx context.Context, policy signature.Policy, artifact signature.Artifact) error {
	toSigstore, err := c.httpClient(Access{}) // the source's access is for its registry only
	if err != nil {
		return err
	}
	return policy.Verify(ctx, artifact, toSigstore)
}

// selectArtifact returns an OCIRepository's digest or tag, by source-controller's order of precedence.
func selectArtifact(ctx context.Context, repository *remote.Repository, o Origin) (string, error) {
	ref := o.Artifact
	if ref.Digest != "" || ref.SemVer == "" {
		return cmp.Or(ref.Digest, ref.Tag, "latest"), nil
	}
	filter, err := regexp.Compile(ref.SemverFilter)
	if err != nil {
		return "", fmt.Errorf("semverFilter: %w", err)
	}
	return highestTag(ctx, repository, ref.SemVer, func(tag string) (*semver.Version, error) {
		if !filter.MatchString(tag) {
			return nil, semver.ErrInvalidSemVer
		}
		if o.MediaType == helmregistry.ChartLayerMediaType {
			tag = strings.ReplaceAll(tag, "_", "+")
		}
		return version.ParseVersion(tag)
	})
}

// selectChartTag returns the tag for a version or a range in a HelmRepository. A tag has _ where the version has +.
// For a range, Helm counts only strict versions, so not v1.2.3.
func selectChartTag(ctx context.Context, repository *remote.Repository, o Origin) (string, error) {
	if _, err := version.ParseVersion(o.Version); err == nil {
		return strings.ReplaceAll(o.Version, "+", "_"), nil
	}
	return highestTag(ctx, repository, o.Version, func(tag string) (*semver.Version, error) {
		return semver.StrictNewVersion(strings.ReplaceAll(tag, "_", "+"))
	})
}

func highestTag(
	ctx context.Context, repository *remote.Repository, wanted string, versionOf func(string) (*semver.Version, error),
) (string, error) {
	tags, err := registry.Tags(ctx, repository)
	if err != nil {
		return "", err
	}
	tag, err := highest(tags, wanted, versionOf)
	if err != nil {
		return "", fmt.Errorf("%s: %w", repository.Reference, err)
	}
	return tag, nil
}

func (c *Client) openRegistry(ctx context.Context, url string, access Access) (*remote.Repository, error) {
	repository, err := remote.NewRepository(strings.TrimPrefix(url, ociScheme))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	client, err := c.httpClient(access)
	if err != nil {
		return nil, err
	}
	host := repository.Reference.Registry
	login, err := access.login(ctx, host)
	if err != nil {
		return nil, err
	}
	repository.PlainHTTP = access.PlainHTTP ||
		access.MayBePlainHTTP && !servesTLS(ctx, client, repository.Reference.Host())
	repository.Client = &auth.Client{
		Client: client, Cache: auth.NewCache(), Credential: auth.StaticCredential(host, login),
	}
	return repository, nil
}

// servesTLS asks a registry as source-controller does for an insecure OCIRepository, which prefers HTTPS.
func servesTLS(ctx context.Context, client *http.Client, host string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host+"/v2/", nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return untrusted
	}
	_ = response.Body.Close()
	return true
}

// login returns the credential for one registry. It never reads the user's own Docker config.
func (a Access) login(ctx context.Context, host string) (auth.Credential, error) {
	names := []string{host}
	if host == "docker.io" {
		names = append(names, "index.docker.io")
	}
	for _, config := range a.DockerConfigs {
		store, err := credentials.NewMemoryStoreFromDockerConfig([]byte(config.Reveal()))
		if err != nil { // the parser's error could quote the Secret
			return auth.EmptyCredential, errors.New("the .dockerconfigjson in the source's Secret is not valid")
		}
		for _, name := range names {
			if login, err := store.Get(ctx, name); err != nil || login != auth.EmptyCredential {
				return login, err
			}
		}
	}
	return auth.Credential{Username: a.Username, Password: a.Password.Reveal()}, nil
}

func isMissingLogin(err error) bool { return errors.Is(err, auth.ErrBasicCredentialNotFound) }
