package release

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

const (
	archiveName   = "manifests.tar.gz"
	checksumsName = "checksums.txt"
)

// download returns a release's archive, checked against the release's checksums.
// The cache contains both files and is checked alike, so a damaged entry is only a miss.
func (s Source) download(ctx context.Context, version string) ([]byte, error) {
	server := sha256.Sum256([]byte(s.baseURL())) // one mirror must not answer for another
	dir := filepath.Join(s.CacheDir, fmt.Sprintf("%s-%x", filepath.Base(version), server[:6]))
	if s.CacheDir != "" {
		archive, _ := os.ReadFile(filepath.Join(dir, archiveName))
		checksums, _ := os.ReadFile(filepath.Join(dir, checksumsName))
		if listed(archive, checksums) {
			return archive, nil
		}
	}

	var archive, checksums []byte
	assets := s.baseURL() + "/download/" + version + "/"
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		archive, err = s.get(ctx, assets+archiveName)
		return err
	})
	group.Go(func() (err error) {
		checksums, err = s.get(ctx, assets+"flux_"+strings.TrimPrefix(version, "v")+"_"+checksumsName)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("downloading Flux %s: %w", version, err)
	}
	if !listed(archive, checksums) {
		return nil, fmt.Errorf("%s does not match the release's checksums", secret.Redact(assets+archiveName))
	}

	// A cache that cannot be written costs the next run a download, and nothing else.
	if s.CacheDir != "" && os.MkdirAll(dir, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(dir, archiveName), archive, 0o600)
		_ = os.WriteFile(filepath.Join(dir, checksumsName), checksums, 0o600)
	}
	return archive, nil
}

func listed(archive, checksums []byte) bool {
	want := []string{fmt.Sprintf("%x", sha256.Sum256(archive)), archiveName}
	for line := range strings.Lines(string(checksums)) {
		// On Windows, sha256sum puts a star before the name.
		if slices.Equal(strings.Fields(strings.Replace(line, " *", " ", 1)), want) {
			return true
		}
	}
	return false
}

func (s Source) get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := s.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", request.URL.Redacted(), response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxSize+1))
	if len(body) > maxSize {
		return nil, ErrTooLarge
	}
	return body, err
}
