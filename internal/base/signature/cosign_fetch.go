package signature

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
)

const (
	bundleMediaType = "application/vnd.dev.sigstore.bundle"
	// maxSignatures limits those of one artifact, as in cosign.
	maxSignatures = 1000
	// maxSignatureBytes limits them together. A bundle may contain a whole software bill of materials.
	maxSignatureBytes = 128 << 20
)

// cosignSignatures returns the artifact's bundles. As in source-controller, the older format counts only without them.
func cosignSignatures(ctx context.Context, a Artifact) ([]cosignSignature, error) {
	bundles, bundlesErr := fetchBundles(ctx, a)
	if len(bundles) > 0 {
		return bundles, nil
	}
	// Some registries answer a request for referrers with an error.
	tagged, err := fetchTagged(ctx, a)
	if len(tagged) > 0 {
		return tagged, nil
	}
	return nil, errors.Join(bundlesErr, err)
}

// fetchBundles does not go by a referrer's artifactType, which some registries report wrongly.
func fetchBundles(ctx context.Context, a Artifact) ([]cosignSignature, error) {
	referrers, err := registry.Referrers(ctx, a.Repository, a.Manifest, "")
	if err != nil {
		return nil, err
	}
	if len(referrers) > maxSignatures {
		return nil, fmt.Errorf("it has more than %d referrers, which is the limit", maxSignatures)
	}
	var bundleLayers []ocispec.Descriptor
	for _, referrer := range referrers {
		layers, err := a.layersOf(ctx, referrer.Digest.String())
		if err != nil {
			return nil, err
		}
		if len(layers) == 1 && strings.HasPrefix(layers[0].MediaType, bundleMediaType) {
			bundleLayers = append(bundleLayers, layers[0])
		}
	}
	blobs, err := a.fetchAll(ctx, bundleLayers)
	var signatures []cosignSignature
	for _, blob := range blobs {
		parsed := &bundle.Bundle{}
		if parsed.UnmarshalJSON(blob) == nil && parsed.MinVersion("v0.3") {
			signatures = append(signatures, bundleSignature{parsed})
		}
	}
	return signatures, err
}

func fetchTagged(ctx context.Context, a Artifact) ([]cosignSignature, error) {
	layers, err := a.layersOf(ctx, strings.Replace(a.Manifest.Digest.String(), ":", "-", 1)+".sig")
	if err != nil {
		return nil, err
	}
	payloads, err := a.fetchAll(ctx, layers)
	var signatures []cosignSignature
	for i, payload := range payloads {
		signatures = append(signatures, tagSignature{payload, layers[i].Annotations})
	}
	return signatures, err
}

// layersOf returns the layers of a manifest in the artifact's repository. One that does not exist has none.
func (a Artifact) layersOf(ctx context.Context, reference string) ([]ocispec.Descriptor, error) {
	_, text, err := oras.FetchBytes(ctx, a.Repository, reference, oras.DefaultFetchBytesOptions)
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return nil, fmt.Errorf("the manifest %s: %w", reference, err)
	}
	return manifest.Layers, nil
}

func (a Artifact) fetchAll(ctx context.Context, layers []ocispec.Descriptor) ([][]byte, error) {
	if len(layers) > maxSignatures {
		return nil, fmt.Errorf("it has more than %d signatures, which is the limit", maxSignatures)
	}
	var blobs [][]byte
	left := int64(maxSignatureBytes)
	for _, layer := range layers {
		if layer.Size > left {
			return nil, fmt.Errorf("its signatures are larger than %d MiB, which is the limit", maxSignatureBytes>>20)
		}
		blob, err := content.FetchAll(ctx, a.Repository.Blobs(), layer)
		if err != nil {
			return nil, err
		}
		left -= layer.Size
		blobs = append(blobs, blob)
	}
	return blobs, nil
}
