package chart

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// ObjectsInRecord returns the objects of a release, from the Secret in which Helm keeps it.
// Unlike Helm's own reader, it limits the size of what it unpacks.
func ObjectsInRecord(record *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	const maxSize = 64 << 20
	stored, err := kube.As[corev1.Secret](record)
	if err != nil {
		return nil, err
	}
	var release struct{ Manifest string }
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored.Data["release"])))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipped, maxSize)).Decode(&release)
	}
	if err == nil {
		_, err = flux.CheckYAML("its manifest", []byte(release.Manifest))
	}
	if err != nil {
		return nil, fmt.Errorf("reading Helm's record %s: %w", record.GetName(), err)
	}
	return ssautils.ReadObjects(strings.NewReader(release.Manifest))
}
