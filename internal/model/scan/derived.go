package scan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// Secrets returns the values that any build took from Secrets, or made of them. The Result may be nil.
func (r *Result) Secrets() (values []secret.Value) {
	for _, b := range r.everyBuild() {
		values = append(values, b.Secrets...)
	}
	if r != nil {
		for _, release := range r.Releases {
			values = append(values, release.Secrets...)
		}
	}
	return values
}

// Derive returns what the builds would make of a Secret's data, such as the result of ${DOMAIN%%.*}.
// It is for a Secret that could not be read at the time of the scan. The Result may be nil.
func (r *Result) Derive(data map[string]string) (values []secret.Value) {
	for _, b := range r.everyBuild() {
		values = append(values, b.templates.derive(data)...)
	}
	return values
}

func (r *Result) everyBuild() []Build {
	if r == nil {
		return nil
	}
	return slices.Concat(r.Builds(), r.Live, r.FromLive)
}

// templates are the places in which manifests use variables.
type templates struct {
	words     []string
	variables map[string]string
}

// derive returns the result of each word that depends on the data.
func (t templates) derive(data map[string]string) (values []secret.Value) {
	evaluate := func(word string, withData bool) string {
		result, _ := envsubst.Eval(word, func(name string) (string, bool) { // the build reports an error
			value, isSecret := data[name]
			switch {
			case !isSecret:
				value = t.variables[name]
			case !withData:
				value = ""
			}
			return strings.ReplaceAll(value, "\n", ""), true
		})
		return result
	}
	if len(data) == 0 {
		return nil
	}
	for _, word := range t.words {
		if result := evaluate(word, true); result != evaluate(word, false) {
			values = append(append(values, secret.Value(result)), secret.AsYAMLReads(secret.Value(result))...)
		}
	}
	return values
}

// An expression may have others among its arguments. The pattern follows them to a depth of three.
const expression = `\$\{(?:\$\{(?:\$\{[^}]*\}|[^}])*\}|[^}])*\}`

var (
	oneExpression    = regexp.MustCompile(expression)
	wordWithVariable = regexp.MustCompile(`[A-Za-z0-9]*(?:` + expression + `[A-Za-z0-9]*)+`)
)

// wordsWithVariables returns each ${…} of a text: alone, and with the letters and digits that touch it,
// because a short value is recognised only as a whole word.
func wordsWithVariables(text string) []string {
	words := append(oneExpression.FindAllString(text, -1), wordWithVariable.FindAllString(text, -1)...)
	for i, word := range words {
		words[i] = strings.Clone(word) // or it would keep the whole manifest in memory
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func knownValues(variables map[string]variable) map[string]string {
	values := map[string]string{}
	for name, v := range variables {
		if !v.hidden {
			values[name] = v.value
		}
	}
	return values
}
