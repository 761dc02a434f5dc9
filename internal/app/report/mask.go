package report

import (
	"reflect"
	"strings"

	"github.com/fluxstrap/fluxstrap/docs"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// Output leaves a Printer in two ways, and both mask the values of Secrets. Text goes through write.
// Every other format is made from the copy that masked returns, so that masking cannot break its syntax.

// newMasker returns a Masker that leaves the IDs of checks readable.
func newMasker() *secret.Masker {
	masker := &secret.Masker{}
	for _, check := range docs.Checks() {
		masker.Public(check.ID, strings.NewReplacer(".", "/", "-", "/").Replace(check.ID))
	}
	return masker
}

// Hide masks the values from now on.
func (p *Printer) Hide(values []secret.Value) { p.secrets.Hide(values...) }

// Public declares names and paths that do not come from a Secret, so that they stay readable.
func (p *Printer) Public(paths ...string) { p.secrets.Public(paths...) }

// document returns the result as it may be shown.
func (p *Printer) document() *Result { return masked(p.secrets, &p.result) }

// masked returns a copy of a value in which the text of every exported field is masked, at any depth.
func masked[T any](secrets *secret.Masker, value T) T {
	maskIn(reflect.ValueOf(&value).Elem(), func(text string) string { return secret.Redact(secrets.Mask(text)) })
	return value
}

// maskIn changes v. It first copies whatever v refers to, which belongs to the caller.
func maskIn(v reflect.Value, mask func(string) string) {
	maskedCopy := func(of reflect.Value) reflect.Value {
		copied := reflect.New(of.Type()).Elem()
		copied.Set(of)
		maskIn(copied, mask)
		return copied
	}
	if v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(mask(v.String()))
	case reflect.Pointer:
		v.Set(maskedCopy(v.Elem()).Addr())
	case reflect.Interface:
		v.Set(maskedCopy(v.Elem()))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !isFixed(v.Type().String()+"."+field.Name) {
				maskIn(value, mask)
			}
		}
	case reflect.Map:
		copied := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			copied.SetMapIndex(maskedCopy(key), maskedCopy(value))
		}
		v.Set(copied)
	case reflect.Slice:
		if lines, isText := v.Interface().([]string); isText {
			v.Set(reflect.ValueOf(maskLines(lines, mask)))
			return
		}
		copied := reflect.MakeSlice(v.Type(), 0, v.Len())
		for _, item := range v.Seq2() {
			copied = reflect.Append(copied, maskedCopy(item))
		}
		v.Set(copied)
	}
}

// maskLines masks a list as one text, because a value may have several lines.
func maskLines(lines []string, mask func(string) string) []string {
	text := strings.Join(lines, "\n")
	if result := mask(text); result != text {
		return strings.Split(result, "\n")
	}
	return lines
}

// isFixed is true for the fields that programs match on, and whose text never comes from an object or a message.
func isFixed(field string) bool {
	switch field {
	case "report.Result.Command", "report.Result.Outcome", "report.Result.Cluster",
		"report.Plan.Kind", "report.Plan.Components", "report.Plan.Size", "report.Plan.Auth", "report.Change.Action",
		"finding.Finding.ID", "finding.Finding.Status", "finding.Finding.File",
		"diagnose.Node.Kind", "diagnose.Node.Health", "diagnose.Timing.Name", "verify.Result.Kind",
		"sizing.Offer.Profile", "sizing.Offer.Size", "sizing.Offer.Lacks", "sizing.Room.Verdict":
		return true
	}
	return false
}
