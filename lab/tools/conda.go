package tools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/fluxstrap/fluxstrap/lab/process"
)

const (
	micromambaVersion  = "2.3.3-0"
	micromambaReleases = "https://github.com/mamba-org/micromamba-releases/releases"
)

// Conda installs a conda-forge package into an environment of its own, and returns its bin folder.
func (c Cache) Conda(ctx context.Context, name, version string) (string, error) {
	dir, err := c.Entry(ctx, name+"-"+version, "Fetching "+name+" "+version, func(dir string) error {
		installer, err := c.installer(ctx, micromambaReleases)
		if err != nil {
			return err
		}
		cmd := exec.CommandContext(ctx, installer, "create", "--yes", "--quiet", "--prefix", dir,
			"--override-channels", "-c", "conda-forge", name+"="+version)
		// A root prefix of the user's own comes later, and so wins.
		cmd.Env = append([]string{"MAMBA_ROOT_PREFIX=" + filepath.Join(c.Dir, "mamba")}, os.Environ()...)
		_, err = process.Output(cmd)
		return err
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "bin"), nil
}

// installer returns a conda installer from PATH, or else a micromamba taken from releases.
func (c Cache) installer(ctx context.Context, releases string) (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	dir, err := c.Entry(ctx, "micromamba-"+micromambaVersion, "Fetching micromamba "+micromambaVersion,
		func(dir string) error {
			platform, err := condaPlatform()
			if err != nil {
				return err
			}
			return downloadProgram(ctx, releases+"/download/"+micromambaVersion+"/micromamba-"+platform,
				filepath.Join(dir, "micromamba"))
		})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "micromamba"), nil
}

func condaPlatform() (string, error) {
	switch platform := runtime.GOOS + "/" + runtime.GOARCH; platform {
	case "linux/amd64":
		return "linux-64", nil
	case "linux/arm64":
		return "linux-aarch64", nil
	case "darwin/amd64":
		return "osx-64", nil
	case "darwin/arm64":
		return "osx-arm64", nil
	default:
		return "", fmt.Errorf("no micromamba is known for %s: put micromamba, mamba or conda on PATH", platform)
	}
}

// downloadProgram saves url as an executable, if it matches the .sha256 file beside it.
func downloadProgram(ctx context.Context, url, path string) error {
	listed, err := download(ctx, url+".sha256")
	if err != nil {
		return err
	}
	program, err := download(ctx, url)
	if err != nil {
		return err
	}
	if sum := fmt.Sprintf("%x", sha256.Sum256(program)); !strings.HasPrefix(string(listed), sum) {
		return fmt.Errorf("%s has checksum %s, which is not the published one", url, sum)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return fmt.Errorf("save %s: %w", url, err)
	}
	if err := os.WriteFile(path, program, 0o700); err != nil {
		return fmt.Errorf("save %s: %w", url, err)
	}
	return nil
}

func download(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, fmt.Errorf("download: %w", err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("download: %w", err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("download %s: %s", url, resp.Status)
	}
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", url, err)
	}
	return data, nil
}
