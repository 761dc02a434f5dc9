package chart

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
)

// ErrExternalSchema marks a chart that helm-controller would reject because its values schema refers to another one.
var ErrExternalSchema = errors.New("helm-controller rejects that from version 1.7.3")

// dropExternalSchemas removes each values schema that refers to a URL or a file, which Helm 4.2 would read from this
// machine. It returns a line for each.
func dropExternalSchemas(chart *helmchart.Chart) (dropped []string, err error) {
	address, err := externalReference(chart.Schema)
	if err != nil {
		return nil, fmt.Errorf("the values schema of chart %s: %w", chart.Name(), err)
	}
	if address != "" {
		chart.Schema = nil
		dropped = append(dropped, fmt.Sprintf("the values schema of chart %s refers to %s", chart.Name(), address))
	}
	for _, dependency := range chart.Dependencies() {
		below, err := dropExternalSchemas(dependency)
		if err != nil {
			return nil, err
		}
		dropped = append(dropped, below...)
	}
	return dropped, nil
}

// externalReference compiles a schema as Helm does, and returns the first address that Helm would read, or nothing.
func externalReference(schema []byte) (string, error) {
	const location = "file:///values.schema.json"
	if schema == nil {
		return "", nil
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return "", err
	}
	loader := &offlineLoader{}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(loader)
	if err := compiler.AddResource(location, document); err != nil {
		return "", err
	}
	if _, err := compiler.Compile(location); err != nil && loader.refused == "" {
		return "", err
	}
	return loader.refused, nil
}

// offlineLoader notes the address that it is asked for, and reads nothing.
type offlineLoader struct{ refused string }

// Load implements jsonschema.URLLoader.
func (l *offlineLoader) Load(address string) (any, error) {
	if strings.HasPrefix(address, "urn:") { // Helm accepts any value for a URN
		return true, nil
	}
	l.refused = address
	return nil, errors.ErrUnsupported
}
