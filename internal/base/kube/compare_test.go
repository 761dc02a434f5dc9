package kube

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestContains(t *testing.T) {
	for _, c := range []struct {
		live, want string
		holds      bool
	}{
		{"{a: 1, defaulted: x}", "{a: 1}", true},
		{"{a: 1}", "{a: 2}", false},
		{"{}", "{a: {}, b: false, c: '', d: null}", true},
		{"{}", "{replicas: 1}", false},
		{"{env: [{name: injected}, {name: a, value: b}]}", "{env: [{name: a, value: b}]}", true},
		{"{env: [{name: a, value: c}]}", "{env: [{name: a, value: b}]}", false},
		{"{args: [a, b]}", "{args: [a]}", false},
		{"{args: [b, a]}", "{args: [a, b]}", false},
	} {
		var live, want any
		if yaml.Unmarshal([]byte(c.live), &live) != nil || yaml.Unmarshal([]byte(c.want), &want) != nil ||
			Contains(live, want) != c.holds {
			t.Errorf("%s contains %s: want %t", c.live, c.want, c.holds)
		}
	}
}
