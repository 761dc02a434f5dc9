package rules

import (
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// TokenExpiry warns of a token that will expire, above all if the cluster's credential depends on it.
func (Catalog) TokenExpiry() Rule {
	return Rule{
		IDs:   []finding.ID{finding.TokenExpiry},
		For:   Install | Doctor | Rotate,
		Needs: Repository,
		Run:   tokenExpiry,
	}
}

func tokenExpiry(p *Pass) finding.List {
	c, expires := p.Plan.Credential, p.Repo.Info.Value.Expires
	stored := c.Stores(config.Token) && !c.ForCluster && c.NewDeployToken == ""
	dependent := stored || c.Register != nil && p.Config.Provider.Spec().KeyEndsWithToken
	distant := time.Until(expires) > expiryNotice && !dependent
	if expires.IsZero() || distant || p.Repo.Token.ShortLived() || p.Repo.App != nil {
		return nil
	}
	f := finding.TokenExpiry.Warnf("the token expires on %s", expires.Format(time.DateOnly))
	if dependent {
		f.Summary += ", and the cluster's credential stops working then"
	}
	return one(f.Fixf("if the cluster's credential depends on this token, " +
		"run fluxstrap rotate with a new one before then"))
}
