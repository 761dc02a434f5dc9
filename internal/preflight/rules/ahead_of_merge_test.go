package rules

import (
	"strings"
	"testing"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func TestCredentialStepsAheadOfAMerge(t *testing.T) {
	const now, moved = "ssh://git@github.com/a/b", "ssh://git@ssh.github.com:443/a/b"
	source := func(url string) *sourcev1.GitRepository {
		return &sourcev1.GitRepository{
			TypeMeta: metav1.TypeMeta{Kind: sourcev1.GitRepositoryKind},
			Spec:     sourcev1.GitRepositorySpec{URL: url, SecretRef: &fluxmeta.LocalObjectReference{Name: "git"}},
		}
	}
	inUse := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "git"}}
	app := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "git-app"}, Data: map[string][]byte{"githubAppBaseURL": []byte("https://git.example/api/v3")}}
	for name, tt := range map[string]struct {
		url  string
		plan creds.Plan
		want string
	}{
		"a key that is broken already": {now, creds.Plan{Auth: config.DeployKey, Why: "revoked", During: inUse}, ""},
		"a new key of the same host":   {now, creds.Plan{Auth: config.DeployKey, NewHostKeys: true, During: inUse}, ""},
		"another SSH host":             {moved, creds.Plan{Auth: config.DeployKey, NewHostKeys: true, During: inUse}, "git NAME --url " + moved},
		"an App on Enterprise":         {now, creds.Plan{Auth: config.GitHubApp, Why: "none", During: app}, "--app-base-url https://git.example/api/v3"},
	} {
		p := &Pass{State: &state.State{Install: state.Install{Source: source(now)}}, Plan: &plan.Plan{}}
		p.Plan.Credential, p.Plan.Source = tt.plan, source(tt.url)
		if got := strings.Join(credentialSteps(p), "\n"); !strings.Contains(got, tt.want) || (got == "") != (tt.want == "") {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
