package release

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// tokenRule is the rule of the controllers' role that Flux 2.10 no longer has.
var tokenRule = regexp.MustCompile(`- apiGroups:\n  - ""\n  resources:\n  - serviceaccounts/token\n  verbs:\n  - create\n`)

// newestFrom builds the release Newest. Only four of its controllers are available, as Go modules.
// So the rest comes from the folder with the published files of Next, less the rule that those controllers'
// changelogs say is gone.
func newestFrom(ctx context.Context, published string) (files, error) {
	content, err := readFiles(published)
	if err != nil {
		return nil, err
	}
	if !tokenRule.Match(content[rbacFile]) {
		return nil, fmt.Errorf("%s of Flux %s has no rule for serviceaccounts/token", rbacFile, Next)
	}
	content[rbacFile] = tokenRule.ReplaceAll(content[rbacFile], nil)
	flux2, err := tools.LabModule.Source(ctx, "github.com/fluxcd/flux2/v2@"+Next)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{
		"source-controller", "kustomize-controller", "helm-controller", "notification-controller",
	} {
		source, err := tools.NewestModule.Source(ctx, "github.com/fluxcd/"+name)
		if err != nil {
			return nil, err
		}
		base := filepath.Join(flux2, "manifests", "bases", name)
		if content[name+".yaml"], err = buildController(name, base, source); err != nil {
			return nil, err
		}
	}
	return content, nil
}
