package config

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (v *validator) features() {
	for _, name := range slices.Sorted(maps.Keys(v.Tuning)) {
		t, path := v.Tuning[name], "controllers."+name
		v.quantity(path+".requests.cpu", t.Requests.CPU)
		v.quantity(path+".requests.memory", t.Requests.Memory)
		v.quantity(path+".limits.cpu", t.Limits.CPU)
		v.quantity(path+".limits.memory", t.Limits.Memory)
		if t.Concurrency < 0 {
			v.rejectf(path+".concurrency", "must not be negative")
		}
		for variable := range t.Env {
			v.name(path+".env", variable, validation.IsEnvVarName)
		}
	}
	for i, patch := range v.Patches {
		v.selector(fmt.Sprintf("patches[%d].target", i), patch.Target)
	}
	for i, shard := range v.Shards {
		// The longest name that comes of it is a label's value.
		v.name(fmt.Sprintf("shards[%d]", i), "kustomize-controller-"+shard, validation.IsDNS1123Label)
		if slices.Index(v.Shards, shard) < i {
			v.rejectf(fmt.Sprintf("shards[%d]", i), "%s is listed twice", shard)
		}
	}
	if s := v.Storage; s != nil {
		v.quantity("storage.size", s.Size)
		v.name("storage.class", s.Class, validation.IsDNS1123Subdomain)
	}
	if r := v.Root; r != nil && min(r.ApplyInterval, r.RetryInterval, r.Timeout) < 0 {
		v.rejectf("sync", "a duration must not be negative")
	}
	v.nodes()
	v.inputs()
	v.addresses()
}

func (v *validator) name(path, value string, test func(string) []string) {
	if complaints := test(value); value != "" && len(complaints) > 0 {
		v.rejectf(path, "%q: %s", value, complaints[0])
	}
}

func (v *validator) quantity(path, text string) {
	if q, err := resource.ParseQuantity(text); text != "" && (err != nil || q.Sign() <= 0) {
		v.rejectf(path, "%q is not a quantity such as 500m, 2 or 10Gi", text)
	}
}

func (v *validator) selector(path string, s Selector) {
	_, kindErr := regexp.Compile(s.Kind)
	_, nameErr := regexp.Compile(s.Name)
	_, labelErr := labels.Parse(s.LabelSelector)
	for _, err := range []error{kindErr, nameErr, labelErr} {
		if err != nil {
			v.rejectf(path, "%v", err)
		}
	}
	if s == (Selector{}) {
		v.rejectf(path, "specify a kind, a name or a labelSelector")
	}
}

func (v *validator) nodes() {
	if v.Nodes == nil {
		return
	}
	for label, value := range v.Nodes.Selector {
		v.name("nodes.selector", label, validation.IsQualifiedName)
		v.name("nodes.selector."+label, value, validation.IsValidLabelValue)
	}
	for label, values := range v.Nodes.Affinity {
		if v.name("nodes.affinity", label, validation.IsQualifiedName); len(values) == 0 {
			v.rejectf("nodes.affinity."+label, "specify at least one value")
		}
	}
	for i, t := range v.Nodes.Tolerations {
		v.name(fmt.Sprintf("nodes.tolerations[%d].key", i), t.Key, validation.IsQualifiedName)
	}
}

func (v *validator) inputs() {
	for list, inputs := range map[string][]Input{"secrets": v.Secrets, "configMaps": v.ConfigMaps} {
		for i, input := range inputs {
			path := fmt.Sprintf("%s[%d]", list, i)
			v.name(path+".name", input.Name, validation.IsDNS1123Subdomain)
			v.name(path+".namespace", input.Namespace, validation.IsDNS1123Label)
			for key, variable := range input.Variables {
				v.name(path+".fromVariables", key, validation.IsConfigMapKey)
				v.variable(path+".fromVariables."+key, variable)
			}
		}
	}
	if v.SOPS != nil {
		v.variable("sops.ageKeyVariable", v.SOPS.AgeKeyVariable)
		v.variable("sops.pgpKeyVariable", v.SOPS.PGPKeyVariable)
		v.name("sops.secretName", v.SOPS.SecretName, validation.IsDNS1123Subdomain)
	}
	if v.CommitStatus != nil {
		v.variable("commitStatus.tokenVariable", v.CommitStatus.TokenVariable)
	}
	if v.Alerts != nil {
		v.variable("alerts.addressVariable", v.Alerts.AddressVariable)
	}
	if v.Proxy != nil {
		v.variable("proxy.passwordVariable", v.Proxy.PasswordVariable)
	}
}

var variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

// variable keeps a file, which may be someone else's, from carrying the caller's own credentials into the cluster.
// Its errors do not repeat the text: it may be the very secret, put there in place of a name.
func (v *validator) variable(path, name string) {
	switch {
	case name == "":
	case !variableName.MatchString(name):
		v.rejectf(path, "expected the name of an environment variable, such as DB_PASSWORD, and not its value")
	case isTokenVariable(name), strings.HasPrefix(name, "FLUXSTRAP_"):
		v.rejectf(path, "%s is reserved for fluxstrap, and cannot be stored in the cluster; use another name", name)
	}
}

func (v *validator) addresses() {
	web := func(path, text string) *url.URL {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || spillsLogin(u) || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" {
			v.rejectf(path, "expected a URL that starts with http:// or https://")
			return &url.URL{}
		}
		if _, has := u.User.Password(); has {
			v.rejectf(path, "a password must not be in a config file")
		}
		return u
	}
	if v.Webhook != nil {
		web("webhook.url", v.Webhook.URL)
	}
	if p := v.Proxy; p != nil {
		if u := web("proxy.url", p.URL); p.PasswordVariable != "" && u.Host != "" && u.User == nil {
			v.rejectf("proxy.url", "a password needs a user name, as in http://user@%s", u.Host)
		}
	}
}
