package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/memory"
)

// A sink is a kind of place that fluxstrap writes to.
type sink string

const (
	toStdout  sink = "stdout"
	toStderr  sink = "stderr"
	toSummary sink = "the job summary"
	toAPI     sink = "a request to the host's API"
	toGit     sink = "a push"
	toFile    sink = "a file that was left"
	toScratch sink = "a temporary file"
)

type writing struct {
	sink        sink
	about, text string
}

type planted struct {
	name string
	// belongs lists the sinks that may hold it.
	belongs []sink
}

// audit keeps the secrets that a test has planted, and all that its runs have written.
type audit struct {
	mu      sync.Mutex
	secrets map[string]planted
	written []writing
}

// plant notes a secret, and returns it. Of a PEM block it notes the last full line, which is past the public part's start.
func (a *audit) plant(name, value string, belongs ...sink) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	needle := value
	if lines := strings.Fields(value); strings.HasPrefix(value, "-----BEGIN") {
		needle = lines[slices.Index(lines, "-----END")-2]
	}
	if _, known := a.secrets[needle]; !known {
		a.secrets[needle] = planted{name, belongs}
	}
	return value
}

func (a *audit) saw(to sink, about string, content []byte) {
	if unzipped, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
		content, _ = io.ReadAll(unzipped) // a file that is half written gives its start
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.ContainsFunc(a.written, func(w writing) bool { return w.sink == to && w.text == string(content) }) {
		a.written = append(a.written, writing{to, about, string(content)})
	}
}

// spellings returns a value as it is, as URLs hold it, and as base64 holds it at each of its three offsets.
func spellings(value string) []string {
	all := []string{value, url.QueryEscape(value), url.PathEscape(value), strings.TrimPrefix(url.UserPassword("", value).String(), ":")}
	for offset := range 3 {
		whole := value[offset:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	return slices.Compact(all)
}

// holding returns the writings that hold a value, each cut to the place.
func (a *audit) holding(value string) (found []writing) {
	forms := spellings(value)
	for _, w := range a.written {
		for _, form := range forms {
			if at := strings.Index(w.text, form); at >= 0 {
				found = append(found, writing{w.sink, w.about, w.text[max(0, at-150):min(len(w.text), at+len(form)+30)]})
				break
			}
		}
	}
	return found
}

func (a *audit) reportLeaks(t testing.TB) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	for value, p := range a.secrets {
		for _, w := range a.holding(value) {
			if !slices.Contains(p.belongs, w.sink) {
				t.Errorf("%s is in %s (%s): %q", p.name, w.sink, w.about, w.text)
			}
		}
	}
}

// overhear reads what is sent to the Git host. It learns there of the tokens that are minted during a run,
// and it sees the pushes to branches that are deleted again.
func (a *audit) overhear(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if _, password, basic := r.BasicAuth(); basic {
			credential = password
		}
		if credential != "" {
			a.plant("a credential that the host was shown", credential)
		}
		body, _ := io.ReadAll(r.Body) // it is in memory
		r.Body = io.NopCloser(bytes.NewReader(body))
		a.saw(toAPI, "its address", []byte(r.RequestURI))

		switch pack := bytes.Index(body, []byte("PACK")); {
		case strings.HasSuffix(r.URL.Path, "/hooks"): // the webhook's secret is meant for the host
		case strings.HasSuffix(r.URL.Path, "/git-receive-pack") && pack >= 0:
			pushed := memory.NewStorage()
			if err := packfile.UpdateObjectStorage(pushed, bytes.NewReader(body[pack:])); err != nil {
				http.Error(w, "the test cannot read this push: "+err.Error(), http.StatusBadRequest)
				return
			}
			for hash, object := range pushed.Objects {
				reader, _ := object.Reader()
				content, _ := io.ReadAll(reader)
				a.saw(toGit, hash.String(), content)
			}
		default:
			a.saw(toAPI, r.URL.Path, body)
		}
		next.ServeHTTP(w, r)
	})
}

// readAll reads the files of a folder, of which a running program may remove some.
func (a *audit) readAll(to sink, dir string) {
	_ = filepath.WalkDir(dir, func(file string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(file); err == nil {
			a.saw(to, file, content)
		}
		return nil
	})
}

// sample reads a folder over and over until stop is called, for the files that a run removes before it ends.
func (a *audit) sample(dir string) (stop func()) {
	done := make(chan struct{})
	var reading sync.WaitGroup
	reading.Go(func() {
		for {
			select {
			case <-done:
				a.readAll(toScratch, dir)
				return
			case <-time.After(50 * time.Millisecond):
				a.readAll(toScratch, dir)
			}
		}
	})
	return func() { close(done); reading.Wait() }
}

func TestTheAuditSeesEachSpelling(t *testing.T) {
	const value = "p@ss/word+of some length"
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	must(zip.Write([]byte(value)))(t)
	must(0, zip.Close())(t)
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for _, text := range []string{
		value, zipped.String(), encode(value), encode(":" + value), encode("a:" + value + "\n"),
		(&url.URL{Host: "h", User: url.UserPassword("me", value)}).String(), url.Values{"a": {value}}.Encode(),
	} {
		a := &audit{}
		if a.saw(toFile, "", []byte(text)); len(a.holding(value)) != 1 || a.holding("another password") != nil {
			t.Errorf("in %q: %v", text, a.holding(value))
		}
	}
}
