//go:build linux

package scale_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type message interface{ Marshal() ([]byte, error) }

// A listing serves objects that are encoded in advance, so that the client's time is what is measured.
// They are kept in a file: in the heap they would spare this process's own listing its garbage collections.
type listing struct {
	kind    string
	file    *os.File
	offsets []int64 // of each item, and of the end
	served  atomic.Int64
}

func newListing(b *testing.B, kind string, count int, item func(i int) message) *listing {
	b.Helper()
	file, err := os.Create(filepath.Join(b.TempDir(), kind))
	check(b, err)
	b.Cleanup(func() { check(b, file.Close()) })
	l := &listing{kind: kind, file: file, offsets: []int64{0}}
	for i := range count {
		data, err := item(i).Marshal()
		check(b, err)
		n, err := file.Write(field(2, data))
		check(b, err)
		l.offsets = append(l.offsets, l.offsets[i]+int64(n))
	}
	return l
}

func (l *listing) count() int { return len(l.offsets) - 1 }

// fieldHead starts a protobuf field that has a length.
func fieldHead(number byte, length int64) []byte {
	return binary.AppendUvarint([]byte{number<<3 | 2}, uint64(length))
}

func field(number byte, data []byte) []byte {
	return append(fieldHead(number, int64(len(data))), data...)
}

func (l *listing) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	from, fromErr := strconv.Atoi(cmp.Or(r.FormValue("continue"), "0"))
	limit, limitErr := strconv.Atoi(cmp.Or(r.FormValue("limit"), "0"))
	if fromErr != nil || limitErr != nil {
		http.Error(w, "limit and continue must be numbers", http.StatusBadRequest)
		return
	}
	to := min(from+cmp.Or(limit, l.count()), l.count())
	page, err := l.page(from, to)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	l.served.Add(int64(to - from))
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_, _ = io.CopyBuffer(w, page, make([]byte, 1<<18)) // It fails only if the client has gone.
}

// page returns Kubernetes' envelope, of a type and a list. The list is its metadata and then its items.
func (l *listing) page(from, to int) (io.Reader, error) {
	meta := metav1.ListMeta{ResourceVersion: "1"}
	if to < l.count() {
		meta.Continue = strconv.Itoa(to)
	}
	list, err := meta.Marshal()
	list = field(1, list)
	items := io.NewSectionReader(l.file, l.offsets[from], l.offsets[to]-l.offsets[from])
	kind := slices.Concat(field(1, []byte("v1")), field(2, []byte(l.kind)))
	head := slices.Concat([]byte("k8s\x00"), field(1, kind), fieldHead(2, int64(len(list))+items.Size()), list)
	return io.MultiReader(bytes.NewReader(head), items), err
}

// A stub answers for the nodes and pods of a whole cluster, and leaves all else to a real API server.
type stub struct{ nodes, pods *listing }

func (s stub) before(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /api/v1/nodes", s.nodes)
	mux.Handle("GET /api/v1/pods", s.pods)
	mux.Handle("/", next)
	return mux
}
