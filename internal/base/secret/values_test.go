package secret

import (
	"slices"
	"testing"
)

func TestTheValuesOfASecret(t *testing.T) {
	for _, c := range []struct {
		got  []Value
		want []Value
	}{
		{ValuesOf(map[string]string{"values.yaml": "db: {password: hunter}"}), []Value{"hunter"}},
		{ValuesOf(map[string]string{".dockerconfigjson": `{"password": "hunter"}`}), []Value{"hunter"}},
		{ValuesOf(map[string]string{"password": "hun: ter"}), []Value{"ter", "hun: ter"}},
		{ValuesOf(map[string]string{"username": "reporter"}), []Value{"reporter"}},
		{AsYAMLReads("hunter #2"), []Value{"hunter"}},
		{AsYAMLReads("0123456"), []Value{"42798", "42798"}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("want %q, got %d other values", c.want[0].Reveal(), len(c.got))
		}
	}
}
