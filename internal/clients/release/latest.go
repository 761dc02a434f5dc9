package release

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
)

var releaseTag = regexp.MustCompile(`^v\d+\.\d+\.\d+$`)

// latest follows the redirect from /latest to /tag/VERSION.
// Unlike GitHub's API, that page has no rate limit by address.
func (s Source) latest(ctx context.Context) (string, error) {
	if s.local() {
		return "", errors.New("a local archive or folder does not say which version is the latest")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, s.baseURL()+"/latest", nil)
	if err != nil {
		return "", err
	}
	response, err := s.HTTP.Do(request)
	if err != nil {
		return "", fmt.Errorf("looking up the latest version of Flux: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	version := path.Base(response.Request.URL.Path)
	if !releaseTag.MatchString(version) {
		return "", fmt.Errorf("%s does not redirect to a release of Flux: %s", request.URL.Redacted(), response.Status)
	}
	return version, nil
}
