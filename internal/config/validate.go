package config

import (
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// flux2 pastes the version and the registry into YAML templates unquoted, so they are held to these forms.
var (
	versionPattern  = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`)
	registryPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*(:\d+)?(/[A-Za-z0-9._-]+)*$`)
	hostPattern     = regexp.MustCompile(`^([a-z0-9][a-z0-9._-]*|\[[0-9a-f:]+\])(:\d+)?$`)
)

// validator brings each value into its one form, and collects what is wrong.
type validator struct {
	*Config
	problems []error
}

func (c *Config) validate() []error {
	v := validator{Config: c}
	for _, o := range Options() {
		v.value(o, o.field(c))
	}
	v.repository()
	v.names()
	v.paths()
	v.synonyms()
	v.fluxFlags()
	v.combinations()
	v.provided()
	v.credentials()
	v.features()
	v.prerequisites()
	return v.problems
}

func (v *validator) rejectf(flag, format string, args ...any) {
	v.problems = append(v.problems, fmt.Errorf("%s: %s", v.Origin(flag), fmt.Sprintf(format, args...)))
}

// value applies the rules that hold for every option of a type.
func (v *validator) value(o Option, field reflect.Value) {
	switch {
	case field.Kind() == reflect.Slice:
		kept := field.Slice(0, 0) // a stray comma names nothing
		for _, item := range field.Seq2() {
			item.SetString(strings.TrimSpace(item.String()))
			if v.value(o, item); item.String() != "" {
				kept = reflect.Append(kept, item)
			}
		}
		field.Set(kept)
	case field.CanInt() && field.Int() < 0:
		v.rejectf(o.Flag, "must not be negative")
	case o.Choices != nil && field.String() != "":
		choice := strings.ToLower(strings.TrimSpace(field.String()))
		if !slices.Contains(o.Choices, choice) {
			v.rejectf(o.Flag, "%q is not %s%s", field.String(), oneOf(o), DidYouMean(choice, o.Choices))
			choice = ""
		}
		field.SetString(choice)
	}
}

func oneOf(o Option) string {
	if o.Flag == "allow" {
		return "the ID of a check that can be allowed"
	}
	return "one of " + strings.Join(o.Choices, ", ")
}

// outranks settles two options that say the same thing: it reports whether a
// wins over b, and rejects them if both come from the same place.
func (v *validator) outranks(a, b string) bool {
	if v.origins[a].layer == v.origins[b].layer {
		v.rejectf(a, "conflicts with %s; use only one of them", v.Origin(b))
	}
	return v.origins[a].layer > v.origins[b].layer
}

func (v *validator) names() {
	v.name("namespace", v.Namespace, validation.IsDNS1123Label)
	v.name("secret-name", v.SecretName, validation.IsDNS1123Subdomain)
	v.name("image-pull-secret", v.ImagePullSecret, validation.IsDNS1123Subdomain)
	v.ClusterDomain = strings.TrimSuffix(v.ClusterDomain, ".")
	v.name("cluster-domain", v.ClusterDomain, validation.IsDNS1123Subdomain)
	for _, key := range v.TolerationKeys {
		v.name("toleration-keys", key, validation.IsQualifiedName)
	}

	if v.Registry = strings.TrimSuffix(v.Registry, "/"); v.Registry != "" && !registryPattern.MatchString(v.Registry) {
		v.rejectf("registry", "%q is not a registry such as registry.example.com/fluxcd", v.Registry)
	}
	if v.Branch != "" && plumbing.NewBranchReferenceName(v.Branch).Validate() != nil {
		v.rejectf("branch", "%q is not a valid Git branch name", v.Branch)
	}
	if v.Version != "" && v.Version != flux.Latest {
		given := v.Version
		if v.Version = "v" + strings.TrimLeft(strings.TrimSpace(given), "vV"); !versionPattern.MatchString(v.Version) {
			v.rejectf("version", "%q is not a full version such as %s, or latest", given, flux.DefaultVersion)
		}
	}
}

func (v *validator) paths() {
	if v.Path == "" {
		return
	}
	var err error
	if v.Path, err = CleanPath(v.Path); err != nil {
		v.rejectf("path", "%v", err)
	}
}

// CleanPath brings a folder of the repository into the form a/b. The root is ".".
func CleanPath(folder string) (string, error) {
	clean := path.Clean(strings.TrimLeft(strings.ReplaceAll(strings.TrimSpace(folder), `\`, "/"), "/"))
	if !utf8.ValidString(clean) || clean != strings.TrimSpace(clean) {
		return "", fmt.Errorf("%q is not a folder inside the repository", folder)
	}
	for part := range strings.SplitSeq(clean, "/") {
		// A closing colon marks a URL, or a Windows drive that a shell put before /clusters.
		if part == ".." || strings.HasSuffix(part, ":") || strings.EqualFold(part, ".git") ||
			strings.ContainsFunc(part, unicode.IsControl) {
			return "", fmt.Errorf("%q is not a folder inside the repository", folder)
		}
	}
	return clean, nil
}

// synonyms folds the flux CLI's spellings into ours.
func (v *validator) synonyms() {
	if v.TokenAuth != nil && (v.Auth == "" || *v.TokenAuth != (v.Auth == Token) && v.outranks("token-auth", "auth")) {
		if v.Auth = DeployKey; *v.TokenAuth {
			v.Auth = Token
		}
	}
	if v.Profile != "" && v.Controllers != nil {
		if v.outranks("profile", "components") {
			v.Controllers = nil
		} else {
			v.Profile = ""
		}
	}
	if v.SSHSigningPassphrase != "" &&
		(v.SSHSigningPassword == "" || v.outranks("ssh-signing-passphrase", "ssh-signing-password")) {
		v.SSHSigningPassword = v.SSHSigningPassphrase
	}
	if v.Force && v.origins["force"].layer != fromFlag {
		v.Force = false
		v.Warnings = append(v.Warnings,
			v.Origin("force")+" is ignored; only --force on the command line takes Flux over")
	}
	if v.Force {
		v.Allow = append(v.Allow, finding.FluxForeign)
	}
}

func (v *validator) combinations() {
	if missing := flux.Without(flux.Core(), slices.Concat(v.Controllers, v.Extra)); v.Controllers != nil &&
		len(missing) > 0 {
		v.rejectf("components", "Flux cannot sync without %s; add it to the list", strings.Join(missing, " and "))
	}
	if v.RegistryCreds != "" && (v.ImagePullSecret == "" || !strings.Contains(v.RegistryCreds.Reveal(), ":")) {
		v.rejectf("registry-creds", "must be user:password, and needs --image-pull-secret")
	}
	if v.RotateSOPS && v.AgeKeyFile == "" {
		v.rejectf("sops", "needs --sops-age-key-file, which is the file for the new key")
	}
	if v.RollsBack() && (v.origins["version"].layer == fromFlag || v.FluxBinary != "") {
		v.rejectf("rollback", "it finds the version itself, so leave out --version and --flux-binary")
	}
	if v.GPGKeyRing != "" && v.SSHSigningKeyFile != "" {
		v.rejectf("gpg-key-ring", "conflicts with %s; a commit can have only one signature", v.Origin("ssh-signing-key-file"))
	}
	if v.PrivateKeyFile != "" && v.Auth != "" && v.Auth.Kind() != DeployKey {
		v.rejectf("private-key-file", "an SSH key cannot be used with auth %s", v.Auth)
	}
	if v.RSABits != 0 && (v.RSABits < 1024 || v.RSABits > 16384 || v.RSABits%8 != 0) {
		v.rejectf("ssh-rsa-bits", "must be a multiple of 8 from 1024 to 16384")
	}
	if v.Interval > 0 && v.Interval < time.Second {
		v.rejectf("interval", "must be at least 1s")
	}
	if v.Personal && len(v.Teams) > 0 {
		v.rejectf("team", "a personal repository has no teams")
	}
	if v.NoReconcile && (v.Probe == BranchProbe || v.Probe == PassiveProbe) {
		v.rejectf("no-reconcile",
			"needs the commit probe, because the %s probe does not commit to the cluster's branch", v.Probe)
	}
}
