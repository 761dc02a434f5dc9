package tools

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
)

const fakeMicromamba = "#!/bin/sh\necho micromamba\n"

// releaseServer serves a micromamba release whose published checksum is that of summed.
func releaseServer(t *testing.T, summed string) *httptest.Server {
	t.Helper()
	platform, err := condaPlatform()
	if err != nil {
		t.Fatal(err)
	}
	asset := "/download/" + micromambaVersion + "/micromamba-" + platform
	mux := http.NewServeMux()
	mux.HandleFunc(asset, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, fakeMicromamba) })
	mux.HandleFunc(asset+".sha256", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(summed)))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

func TestMicromambaIsDownloadedOnceAndChecked(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	cache := Cache{Dir: t.TempDir(), Progress: io.Discard}

	if _, err := cache.installer(t.Context(), releaseServer(t, "other content").URL); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Fatalf("a download with a wrong checksum gave %v", err)
	}

	server := releaseServer(t, fakeMicromamba)
	path, err := cache.installer(t.Context(), server.URL)
	if err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), path).Output(); err != nil || string(out) != "micromamba\n" {
		t.Errorf("running the download gave %q, %v", out, err)
	}

	server.Close()
	if again, err := cache.installer(t.Context(), server.URL); err != nil || again != path {
		t.Errorf("with the server gone, got %q, %v; want the cached %q", again, err, path)
	}
}
