package connect

import (
	"net/http"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestEachProviderHasAClientForExactlyItsCapabilities(t *testing.T) {
	for _, spec := range append(config.Providers(), config.Provider("unknown").Spec()) {
		api := To(spec.Name, &http.Client{}, config.Repo{Host: "git.test"}, forge.Fixed(""))
		for capability, present := range map[config.Capability]bool{
			config.Repositories: api.Settings != nil,
			config.DeployKeys:   api.DeployKeys != nil,
			config.DeployTokens: api.DeployTokens != nil,
			config.PullRequests: api.PullRequests != nil,
			config.Webhooks:     api.Webhooks != nil,
			config.BranchRules:  api.BranchRules != nil,
		} {
			if spec.Name.Has(capability) != present {
				t.Errorf("%s: the table and the client disagree about %s", spec.Name, capability)
			}
		}
	}
}
