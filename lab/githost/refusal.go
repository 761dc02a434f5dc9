package githost

import "net/http"

// refusal is an error in GitHub's form. The wording is GitHub's, since clients match on it.
type refusal struct {
	code int
	// sso is the value of the header X-GitHub-SSO, if any.
	sso string

	Message       string       `json:"message"`
	Errors        []fieldError `json:"errors,omitempty"`
	Documentation string       `json:"documentation_url"`
	Status        string       `json:"status"`
}

type fieldError struct {
	Resource string `json:"resource"`
	Code     string `json:"code"`
	Field    string `json:"field,omitempty"`
	Message  string `json:"message"`
}

func (r *refusal) Error() string {
	if len(r.Errors) > 0 {
		return r.Message + ": " + r.Errors[0].Message
	}
	return r.Message
}

func refuse(code int, message string) *refusal { return &refusal{code: code, Message: message} }

func notFound() *refusal { return refuse(http.StatusNotFound, "Not Found") }

func authenticationRequired() *refusal {
	return refuse(http.StatusUnauthorized, "Requires authentication")
}

func readOnly() *refusal {
	return refuse(http.StatusForbidden, "Repository was archived so is read-only.")
}

func invalid(message, resource, field, detail string) *refusal {
	r := refuse(http.StatusUnprocessableEntity, message)
	r.Errors = []fieldError{{Resource: resource, Code: "custom", Field: field, Message: detail}}
	return r
}

func invalidKey(field, detail string) *refusal {
	return invalid("Validation Failed", "PublicKey", field, detail)
}

func invalidPull(field, detail string) *refusal {
	return invalid("Validation Failed", "PullRequest", field, detail)
}

func (c caller) notAccessible() *refusal {
	if c.userless() || c.Kind == AppUser {
		return refuse(http.StatusForbidden, "Resource not accessible by integration")
	}
	return refuse(http.StatusForbidden, "Resource not accessible by personal access token")
}

func (h *Host) ssoRequired() *refusal {
	r := refuse(http.StatusForbidden,
		"Resource protected by organization SAML enforcement. You must grant your token access to this organization.")
	r.sso = "required; url=" + h.URL() + "/orgs/" + h.Org + "/sso?authorization_request=lab"
	return r
}
