package chart

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	helmregistry "helm.sh/helm/v4/pkg/registry"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

const ociScheme = sourcev1.OCIRepositoryPrefix

// FindArtifact returns nil if the registry has the artifact that the origin selects, and gives access to it.
func (c *Client) FindArtifact(ctx context.Context, o Origin) error {
	repository, err := c.openRegistry(o.URL, o.Access)
	if err != nil {
		return err
	}
	reference, err := selectArtifact(ctx, repository, *o.Artifact)
	if err == nil {
		_, err = repository.Resolve(ctx, reference)
	}
	return classify(repository.Reference.Registry, err)
}

func (c *Client) fromOCIRepository(ctx context.Context, o Origin) (*helmchart.Chart, error) {
	return c.pullVersion(ctx, strings.TrimSuffix(o.URL, "/")+"/"+o.Chart, o.Version, o.Access)
}

var exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$`)

// pullVersion pulls a chart by a version or a range. A tag has _ where the version has +.
func (c *Client) pullVersion(ctx context.Context, url, version string, access Access) (*helmchart.Chart, error) {
	ref := sourcev1.OCIRepositoryRef{SemVer: cmp.Or(version, "*")}
	if exactVersion.MatchString(version) {
		ref = sourcev1.OCIRepositoryRef{Tag: strings.ReplaceAll(version, "+", "_")}
	}
	chart, _, err := c.pull(ctx, Origin{URL: url, Access: access, Artifact: &ref, MediaType: helmregistry.ChartLayerMediaType})
	return chart, err
}

// pull returns the chart in an artifact, and the artifact's digest.
func (c *Client) pull(ctx context.Context, o Origin) (chart *helmchart.Chart, digest string, err error) {
	repository, err := c.openRegistry(o.URL, o.Access)
	if err != nil {
		return nil, "", err
	}
	defer func() { err = classify(repository.Reference.Registry, err) }()
	reference, err := selectArtifact(ctx, repository, *o.Artifact)
	if err != nil {
		return nil, "", err
	}
	descriptor, text, err := oras.FetchBytes(ctx, repository, reference, oras.DefaultFetchBytesOptions)
	if err != nil {
		return nil, "", err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return nil, "", fmt.Errorf("the manifest of %s: %w", o.URL, err)
	}
	i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool {
		return o.MediaType == "" || layer.MediaType == o.MediaType
	})
	switch {
	case i < 0:
		return nil, "", fmt.Errorf("%s:%s has no layer of type %s", o.URL, reference, cmp.Or(o.MediaType, "any"))
	case manifest.Layers[i].Size > maxDownload:
		return nil, "", fmt.Errorf("%s:%s is larger than %d MiB, which is the limit", o.URL, reference, maxDownload>>20)
	}
	archive, err := content.FetchAll(ctx, repository, manifest.Layers[i])
	if err != nil {
		return nil, "", err
	}
	chart, err = loader.LoadArchive(bytes.NewReader(archive))
	return chart, descriptor.Digest.Encoded(), err
}

// selectArtifact returns a digest or a tag, by source-controller's order of precedence.
func selectArtifact(ctx context.Context, repository *remote.Repository, ref sourcev1.OCIRepositoryRef) (string, error) {
	if ref.Digest != "" || ref.SemVer == "" {
		return cmp.Or(ref.Digest, ref.Tag, "latest"), nil
	}
	filter, err := regexp.Compile(ref.SemverFilter)
	if err != nil {
		return "", fmt.Errorf("semverFilter: %w", err)
	}
	tags, err := registry.Tags(ctx, repository)
	if err != nil {
		return "", err
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool { return !filter.MatchString(tag) })
	tag, err := newest(tags, ref.SemVer, func(tag string) string { return strings.ReplaceAll(tag, "_", "+") })
	if err != nil {
		return "", fmt.Errorf("%s: %w", repository.Reference, err)
	}
	return tag, nil
}

func (c *Client) openRegistry(url string, access Access) (*remote.Repository, error) {
	repository, err := remote.NewRepository(strings.TrimPrefix(url, ociScheme))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	client, err := c.httpClient(access)
	if err != nil {
		return nil, err
	}
	host := repository.Reference.Registry
	login, err := access.login(host)
	if err != nil {
		return nil, err
	}
	repository.PlainHTTP = access.PlainHTTP
	repository.Client = &auth.Client{Client: client, Cache: auth.NewCache(), Credential: auth.StaticCredential(host, login)}
	return repository, nil
}

// login returns the credential for one registry. It never reads the user's own Docker config.
func (a Access) login(host string) (auth.Credential, error) {
	if a.DockerConfig == "" {
		return auth.Credential{Username: a.Username, Password: a.Password.Reveal()}, nil
	}
	store, err := credentials.NewMemoryStoreFromDockerConfig([]byte(a.DockerConfig.Reveal()))
	if err != nil { // the parser's error could quote the Secret
		return auth.EmptyCredential, errors.New("the .dockerconfigjson in the source's Secret is not valid")
	}
	login, err := store.Get(context.Background(), host)
	if login == auth.EmptyCredential && host == "docker.io" {
		return store.Get(context.Background(), "index.docker.io")
	}
	return login, err
}

func isMissingLogin(err error) bool { return errors.Is(err, auth.ErrBasicCredentialNotFound) }
