package release

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

var cliVersion = regexp.MustCompile(`\d+\.\d+\.\d+\S*`)

// Named returns the version that the user asked for, by flag or by flux CLI; empty for none.
func (s Source) Named(ctx context.Context) (string, error) {
	switch {
	case s.FluxBinary == "" && s.Version == flux.Latest:
		return s.latest(ctx)
	case s.FluxBinary == "":
		return s.Version, nil
	case s.Version == flux.Latest:
		return "", errors.New("a flux CLI installs only its own version, so latest cannot be combined with it")
	}
	out, err := s.flux(ctx, "--version")
	if err != nil {
		return "", err
	}
	version := "v" + cliVersion.FindString(out)
	switch {
	case version == "v":
		return "", fmt.Errorf("%s does not look like the flux CLI: it did not print a version", s.FluxBinary)
	case s.Version != "" && s.Version != version:
		return "", fmt.Errorf("%s is Flux %s, but the requested version is %s", s.FluxBinary, version, s.Version)
	}
	return version, nil
}

// export has the flux CLI generate the file from the manifests built into it.
func (s Source) export(ctx context.Context, o install.Options) (string, error) {
	return s.flux(ctx, "install", "--export",
		"--namespace="+o.Namespace,
		"--components="+strings.Join(o.Components, ","),
		"--registry="+o.Registry,
		"--image-pull-secret="+o.ImagePullSecret,
		fmt.Sprint("--watch-all-namespaces=", o.WatchAllNamespaces),
		fmt.Sprint("--network-policy=", o.NetworkPolicy),
		"--log-level="+o.LogLevel,
		"--cluster-domain="+o.ClusterDomain,
		"--toleration-keys="+strings.Join(o.TolerationKeys, ","),
	)
}

func (s Source) flux(ctx context.Context, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, s.FluxBinary, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("running %s %s: %w %s", s.FluxBinary, args[0], err, stderr.String())
	}
	return string(out), nil
}
