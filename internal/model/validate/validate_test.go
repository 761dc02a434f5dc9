package validate

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fluxstrap/fluxstrap/internal/fixture/apirules"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

func validatorWith(t testing.TB, manifest string) *Validator {
	t.Helper()
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal([]byte(manifest), crd); err != nil {
		t.Fatal(err)
	}
	return New(func(kind schema.GroupKind) []*apiextensionsv1.CustomResourceDefinition {
		if kind.Kind != crd.Spec.Names.Kind {
			return nil
		}
		return []*apiextensionsv1.CustomResourceDefinition{crd}
	}, nil, FluxVersions{})
}

// expect judges an object, in which ${X} is hidden. An empty want means no problem.
func expect(t *testing.T, val *Validator, template, value, want string) {
	t.Helper()
	o := scan.Object{Unstructured: apirules.Object(t, template, value)}
	o.Encrypted = strings.Contains(template+value, "${X}")
	before := o.DeepCopy()
	v := val.Judge(o)
	expected, others := v.Rejected, v.Doubtful
	if strings.HasSuffix(want, "unless") {
		expected, others = others, expected
	}
	found := slices.ContainsFunc(expected, func(p scan.Problem) bool { return strings.Contains(p.Text, want) })
	if found != (want != "") || len(others) > 0 {
		t.Errorf("%s with %.80s:\nwant %q, got %+v", template, value, want, v)
	}
	if !reflect.DeepEqual(o.Unstructured, before) {
		t.Errorf("%s: the object was changed", template)
	}
}

func TestEachRule(t *testing.T) {
	val := validatorWith(t, apirules.CRD)
	for _, c := range apirules.All() {
		expect(t, val, c.Template, c.Valid, "")
		expect(t, val, c.Template, c.Invalid, c.Want)
	}
}

// hideEach replaces one value at a time, at any depth, and calls visit.
func hideEach(value any, visit func()) {
	try := func(item any, set func(any)) {
		set("${X}")
		visit()
		set(item)
		hideEach(item, visit)
	}
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			try(item, func(other any) { value[key] = other })
		}
	case []any:
		for i, item := range value {
			try(item, func(other any) { value[i] = other })
		}
	}
}

func TestNoHiddenValueMakesAValidObjectFail(t *testing.T) {
	val := validatorWith(t, apirules.CRD)
	for _, c := range apirules.All() {
		o := scan.Object{Unstructured: apirules.Object(t, c.Template, c.Valid), Encrypted: true}
		hideEach(o.Object, func() {
			if o.GetName() == "" {
				return // kustomize builds no object whose metadata is a string
			}
			if v := val.Judge(o); len(v.Rejected)+len(v.Doubtful) > 0 {
				t.Errorf("%v:\n%+v", o.Object, v)
			}
		})
	}
}

func TestAHiddenValueHidesNoOtherFault(t *testing.T) {
	val := validatorWith(t, apirules.CRD)
	widget := apirules.Widget(`size: "${X}", HERE`)
	expect(t, val, widget, "mode: odd", "spec.mode")
	expect(t, val, widget, "hosts: [a, a]", "duplicate")
	expect(t, val, widget, `parts: [{id: "${X}", count: 3}]`, "self % 2")
	expect(t, val, widget, `tags: {a: "${X}", b: 1GB}`, "spec.tags.b: it is no quantity")
	expect(t, val, widget, `parts: {id: "${X}"}`, "must be of type array")
	expect(t, val, apirules.Deployment(`containers: [{name: HERE, image: "${X}"}]`), "WEB", "name is not valid")
}

func TestAPartOfAnObjectLacksNothing(t *testing.T) {
	val := validatorWith(t, apirules.CRD)
	const merged = "metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: merge}}, "
	const pods = "spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: HERE, image: i}]}}}"
	for _, metadata := range []string{merged, "metadata: {namespace: kube-system}, "} {
		expect(t, val, apirules.Manifest("apps/v1", "Deployment", metadata+pods), "c", "")
		expect(t, val, apirules.Manifest("apps/v1", "Deployment", metadata+pods), "C", "name is not valid")
	}
	widget := apirules.Manifest("acme.test/v1", "Widget", merged+"spec: {source: {}, every: HERE}")
	expect(t, val, widget, "1s", "")
	expect(t, val, widget, "hour", "spec.every")

	triggered := strings.Replace(apirules.Deployment("containers: [{name: c}]"), "spec:",
		"metadata: {annotations: {image.openshift.io/triggers: '[]'}}, spec:", 1)
	for _, manifest := range []string{
		triggered,
		apirules.Manifest("apps/v1", "Deployment", "spec: {replicas: 3}"),
		apirules.Manifest("apps/v1", "DaemonSet",
			"spec: {template: {spec: {containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]}}}"),
		apirules.Manifest("batch/v1", "CronJob", "spec: {suspend: true}"),
		apirules.Manifest("v1", "Service", "spec: {type: LoadBalancer}"),
		apirules.Manifest("v1", "PersistentVolumeClaim", "spec: {resources: {requests: {storage: 2Gi}}}"),
		apirules.Manifest("v1", "Secret", "type: kubernetes.io/tls"),
	} {
		expect(t, val, manifest, "", "")
	}
}

func TestAKindWithoutACRD(t *testing.T) {
	val := validatorWith(t, apirules.CRD)
	probe := apirules.Manifest("HERE/v1", "Probe", "metadata: {name: disk_probe}")
	expect(t, val, probe, "acme.test", "metadata.name")
	expect(t, val, probe, "user.openshift.io", "")

	o := scan.Object{Unstructured: apirules.Object(t, apirules.Manifest("acme.test/v1", "Probe", "namespace: a"), "")}
	if v := val.Judge(o); len(v.Doubtful) != 1 || len(v.Rejected) != 0 {
		t.Errorf("with a namespace in both places: got %+v", v)
	}
	o.SetNamespace("")
	if v := val.Judge(o); len(v.Rejected) != 1 {
		t.Errorf("with a namespace only beside metadata: got %+v", v)
	}
}

func TestWhatCannotBeCompiledRejectsNothing(t *testing.T) {
	newerFunction := strings.Replace(apirules.CRD, "isQuantity(self)", "isFromTheFuture(self)", 1)
	expect(t, validatorWith(t, newerFunction), apirules.Widget("size: 1, tags: {a: b}"), "", "")
	notStructural := strings.Replace(apirules.CRD, ", items: {type: string}", "", 1)
	expect(t, validatorWith(t, notStructural), apirules.Widget("size: 1, hosts: [a]"), "", "")
}

func TestWhatOnlyNewerServersRejectPasses(t *testing.T) {
	crd := strings.NewReplacer(
		"minimum: 1", "format: int32, maximum: 4294967295", "format: date-time", "format: k8s-short-name",
	).Replace(apirules.CRD)
	expect(t, validatorWith(t, crd), apirules.Widget("size: 1, since: A_B"), "", "")
}

func TestAProblemQuotesNoValue(t *testing.T) {
	val := validatorWith(t, apirules.CRD)
	const spec = "size: HERE, mode: HERE, every: HERE, since: HERE, note: HERE, hosts: [HERE, HERE]"
	v := val.Judge(scan.Object{Unstructured: apirules.Object(t, apirules.Widget(spec), "hunter2")})
	if len(v.Rejected) < 6 || strings.Contains(fmt.Sprint(v), "hunter2") {
		t.Errorf("got %+v", v)
	}
}

func BenchmarkJudge(b *testing.B) {
	val := validatorWith(b, apirules.CRD)
	for name, manifest := range map[string]string{
		"Widget":     apirules.Widget("size: 1, tags: {a: 1Gi}, parts: [{count: 2}]"),
		"Deployment": apirules.Deployment("containers: [{name: c, image: i, ports: [{containerPort: 80}]}]"),
	} {
		o := scan.Object{Unstructured: apirules.Object(b, manifest, "")}
		val.Judge(o)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				val.Judge(o)
			}
		})
	}
}

func TestImmutableFields(t *testing.T) {
	for _, u := range apirules.Updates() {
		object := func(value string) scan.Object {
			return scan.Object{Unstructured: apirules.Object(t, u.Template, value)}
		}
		for value, want := range map[string]bool{u.Accepted: false, u.Rejected: true} {
			if got := NewUpdates(nil).Judge(object(u.Old), object(value)); got.Certain != want {
				t.Errorf("%s from %s to %s: got %+v", u.Template, u.Old, value, got)
			}
		}
	}
}
