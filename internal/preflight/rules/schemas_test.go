package rules_test

import "testing"

func TestRulesBeyondTheSchema(t *testing.T) {
	workload := func(selector, container string) files {
		return files{appsFile: deployment("default/d", selector+"\n  template:\n    metadata: {labels: {app: a}}\n"+
			"    spec:\n      containers:\n      - "+container)}
	}
	const selector = "selector: {matchLabels: {app: a}}"
	table(t, map[string]row{
		"a whole Deployment": {change: workload(selector, "{name: web, image: i}")},
		"no selector": {
			change: workload("", "{name: web, image: i}"), want: want("fail build.schema|spec.selector is required"),
		},
		"an invalid name": {
			change: workload(selector, "{name: WEB, image: i}"),
			want:   want("fail build.schema|containers[0].name is not valid|@apps/a.yaml:11"),
		},
		"no image": {
			change: workload(selector, "{name: web}"), want: want("warn build.schema|may reject|image is required"),
		},
	})
}
