package chart

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// maxCount limits the length of what one call in a template makes of a number. docs/security.md states it.
const maxCount = 1 << 20

// longestSuffix is the longest random text that differs in each call, so that two objects do not get the same name.
// A longer one is a password, and stays the same when a template gets another call before it.
const longestSuffix = 10

// standIns replace the template functions that ask the cluster, or whose result differs each time.
// Two previews of a release are then equal, and none spends time on making keys.
func standIns(onLookup func()) template.FuncMap {
	const random = "random"
	type certificate struct{ Cert, Key string }
	var calls [longestSuffix + 1]int // by length, so that a new name does not change a short password
	filled := func(letters string) func(int) (string, error) {
		return func(count int) (string, error) {
			if count <= 0 || count > longestSuffix {
				return repeat(count, letters[:1])
			}
			calls[count]++
			suffix := make([]byte, count)
			for i, rest := 0, calls[count]; i < count; i, rest = i+1, rest/len(letters) {
				suffix[i] = letters[rest%len(letters)]
			}
			return string(suffix), nil
		}
	}
	functions := template.FuncMap{
		"lookup": func(_, _, _, _ string) map[string]any {
			onLookup()
			return map[string]any{}
		},
		"now":          func() time.Time { return time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC) },
		"uuidv4":       func() string { return "00000000-0000-4000-8000-000000000000" },
		"shuffle":      func(text string) string { return text },
		"randInt":      func(least, _ int) int { return least },
		"randAlpha":    filled("xabcdefghi"),
		"randAlphaNum": filled("xabcdefghi"),
		"randAscii":    filled("xabcdefghi"),
		"randNumeric":  filled("123456789"),
		"randBytes":    func(count int) (string, error) { return repeat((count+2)/3, "AAAA") },
		"keys": func(all ...map[string]any) (keys []string) {
			for _, one := range all {
				keys = append(keys, slices.Sorted(maps.Keys(one))...)
			}
			return keys
		},
		"repeat":    repeat,
		"until":     func(count int) ([]int, error) { return steps(0, count, min(max(count, -1), 1)) },
		"untilStep": steps,
	}
	for _, name := range []string{"genPrivateKey", "htpasswd", "bcrypt", "encryptAES"} {
		functions[name] = func(...any) string { return random }
	}
	for _, name := range []string{"genCA", "genSelfSignedCert", "genSignedCert"} {
		functions[name] = func(...any) certificate { return certificate{random, random} }
		functions[name+"WithKey"] = functions[name]
	}
	functions["buildCustomCert"] = functions["genCA"]
	return functions
}

var errTooLong = fmt.Errorf("the result %w: it has more than %d items", flux.ErrLimit, maxCount)

func repeat(count int, text string) (string, error) {
	if count > maxCount/max(len(text), 1) {
		return "", errTooLong
	}
	return strings.Repeat(text, max(count, 0)), nil
}

func steps(start, stop, step int) ([]int, error) {
	if step != 0 && (float64(stop)-float64(start))/float64(step) > maxCount {
		return nil, errTooLong
	}
	return sprig.TxtFuncMap()["untilStep"].(func(int, int, int) []int)(start, stop, step), nil
}
