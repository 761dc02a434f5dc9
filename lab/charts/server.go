// Package charts serves Helm charts and OCI artifacts on loopback, and has the small charts that the lab installs.
package charts

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// The media types of a chart, and of what flux push artifact makes.
const (
	chartConfig    = "application/vnd.cncf.helm.config.v1+json"
	chartLayer     = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	artifactConfig = "application/vnd.cncf.flux.config.v1+json"
	artifactLayer  = "application/vnd.cncf.flux.content.v1.tar+gzip"
)

// WithoutReferrers is the name of a chart for which the registry has no referrers API, as many have none.
const WithoutReferrers = "no-referrers"

// Server is a chart repository with an index, and an OCI registry, at one HTTPS address.
type Server struct {
	// Host is its host and port. CA is the certificate to trust for it.
	Host string
	CA   []byte
	// PlainHost serves the same with no TLS.
	PlainHost string
	// Username and Password are needed for every request, unless the server is public.
	Username, Password string
	// Requests counts those that it has received.
	Requests atomic.Int64

	cert   *loopback.Certificate
	server *loopback.Server
	plain  *httptest.Server

	mu       sync.Mutex
	index    map[string][]string
	archives map[string][]byte
}

// Start runs a server that keeps its certificate in dir.
func Start(dir string, public bool) (s *Server, err error) {
	s = &Server{Username: "robot", Password: rand.Text(), index: map[string][]string{}, archives: map[string][]byte{}}
	s.cert, err = loopback.NewCertificate(dir)
	if err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.Handle("/v2/", registry.New(registry.Logger(loopback.Silent()), registry.WithReferrersSupport(true)))
	routes.Handle("/v2/charts/"+WithoutReferrers+"/referrers/", http.NotFoundHandler())
	routes.HandleFunc("/index.yaml", s.serveIndex)
	routes.HandleFunc("/archives/{file}", s.serveArchive)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Requests.Add(1)
		s.mu.Lock()
		username, password, _ := r.BasicAuth()
		allowed := public || username == s.Username && password == s.Password
		s.mu.Unlock()
		if !allowed {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	})
	s.server, err = loopback.Serve(s.cert, handler)
	if err != nil {
		return nil, err
	}
	s.plain = httptest.NewServer(handler)
	s.PlainHost = s.plain.Listener.Addr().String()
	s.Host, s.CA = fmt.Sprintf("localhost:%d", s.server.Port), s.cert.PEM
	return s, nil
}

// Close stops the server.
func (s *Server) Close() {
	s.server.Close()
	s.plain.Close()
}

// ChangePassword makes the server reject the present password.
func (s *Server) ChangePassword() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Password = rand.Text()
}

func (s *Server) serveIndex(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := "apiVersion: v1\nentries:\n"
	for chart, versions := range s.index {
		text += "  " + chart + ":\n"
		for _, version := range versions {
			text += fmt.Sprintf("    - {apiVersion: v2, name: %s, version: %s, urls: [archives/%[1]s-%[2]s.tgz]}\n",
				chart, version)
		}
	}
	_, _ = w.Write([]byte(text)) // The client reports a short answer.
}

func (s *Server) serveArchive(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	archive, found := s.archives[r.PathValue("file")]
	if !found {
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = w.Write(archive) // The client reports a short answer.
}

// Publish adds charts to the index, and to the registry as charts/NAME:VERSION.
func (s *Server) Publish(ctx context.Context, charts ...Chart) error {
	for _, c := range charts {
		archive, err := pack(c.In(c.Name))
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.index[c.Name] = append(s.index[c.Name], c.Version)
		s.archives[c.Name+"-"+c.Version+".tgz"] = archive
		s.mu.Unlock()
		if err := s.push(ctx, "charts/"+c.Name+":"+c.Version, archive, chartConfig, chartLayer); err != nil {
			return err
		}
	}
	return nil
}

// PushArtifact stores files under a reference such as fleet:stable, as flux push artifact does.
func (s *Server) PushArtifact(ctx context.Context, reference string, files map[string]string) error {
	archive, err := pack(files)
	if err != nil {
		return err
	}
	return s.push(ctx, reference, archive, artifactConfig, artifactLayer)
}

func (s *Server) push(ctx context.Context, reference string, archive []byte, config, layer types.MediaType) error {
	tag, err := name.NewTag(s.Host + "/" + reference)
	if err != nil {
		return err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), config)
	image, err = mutate.AppendLayers(image, static.NewLayer(archive, layer))
	if err != nil {
		return err
	}
	login := remote.WithAuth(&authn.Basic{Username: s.Username, Password: s.Password})
	return remote.Write(tag, image, login, remote.WithTransport(s.cert.Transport()), remote.WithContext(ctx))
}

func pack(files map[string]string) ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: file, Mode: 0o644, Size: int64(len(files[file]))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(files[file])); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipped.Close())
	return out.Bytes(), err
}
