package githost

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// asApp serves a route that takes an App's JWT, and no token.
func (h *Host) asApp(serve func(*call, *App) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{host: h, w: w, r: r}
		app, err := h.checkJWT(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		switch {
		case err != nil:
		case !app.installed():
			err = notFound()
		default:
			err = serve(c, app)
		}
		if err != nil {
			c.fail(err)
		}
	})
}

func (h *Host) checkJWT(text string) (*App, error) {
	var app *App
	var claims jwt.RegisteredClaims
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation())
	_, err := parser.ParseWithClaims(text, &claims, func(*jwt.Token) (any, error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, app = range h.apps {
			if strconv.FormatInt(app.ID, 10) == claims.Issuer {
				return app.public, nil
			}
		}
		return nil, jwt.ErrTokenInvalidIssuer
	})
	var problem string
	switch now := time.Now(); {
	case err != nil:
		problem = "A JSON web token could not be decoded"
	case !claims.VerifyIssuedAt(now, true):
		problem = "'Issued at' claim ('iat') must be an Integer representing a time in the past"
	case !claims.VerifyExpiresAt(now, true):
		problem = "'Expiration time' claim ('exp') must be a numeric value representing a time in the future"
	case claims.ExpiresAt.After(now.Add(10 * time.Minute)):
		problem = "'Expiration time' claim ('exp') is too far in the future"
	default:
		return app, nil
	}
	return nil, refuse(http.StatusUnauthorized, problem)
}

type grantedJSON struct {
	Metadata       string `json:"metadata"`
	Contents       string `json:"contents,omitempty"`
	PullRequests   string `json:"pull_requests,omitempty"`
	Administration string `json:"administration,omitempty"`
	Webhooks       string `json:"repository_hooks,omitempty"`
}

func (g Grant) granted() grantedJSON {
	return grantedJSON{
		Read.String(), g.Contents.String(), g.PullRequests.String(), g.Administration.String(), g.Webhooks.String(),
	}
}

func (c *call) sendInstallation(app *App) {
	c.send(http.StatusOK, struct {
		ID          int64       `json:"id"`
		AppID       int64       `json:"app_id"`
		Account     accountJSON `json:"account"`
		Permissions grantedJSON `json:"permissions"`
	}{app.InstallationID, app.ID, c.host.account(app.grant.owner), app.grant.granted()})
}

func getRepoInstallation(c *call, app *App) error {
	if repo, _ := c.findRepo(); repo == nil || !app.grant.covers(repo.snapshot()) {
		return notFound()
	}
	c.sendInstallation(app)
	return nil
}

func getOwnerInstallation(c *call, app *App) error {
	byOrg := c.r.PathValue("org")
	if !strings.EqualFold(byOrg+c.r.PathValue("login"), app.grant.owner) || byOrg != "" && app.grant.owner != c.host.Org {
		return notFound()
	}
	c.sendInstallation(app)
	return nil
}

// createAccessToken grants all that the installation has, whatever the request would narrow it to.
func createAccessToken(c *call, app *App) error {
	if c.r.PathValue("installation") != strconv.FormatInt(app.InstallationID, 10) {
		return notFound()
	}
	token, expires := app.mint()
	c.send(http.StatusCreated, struct {
		Token       string      `json:"token"`
		Expires     time.Time   `json:"expires_at"`
		Permissions grantedJSON `json:"permissions"`
	}{token, expires.UTC(), app.grant.granted()})
	return nil
}
