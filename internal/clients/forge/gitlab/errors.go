package gitlab

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// classify is the one place that reads GitLab's messages.
func classify(err error) error {
	if errors.Is(err, gitlab.ErrNotFound) { // the SDK drops the answer
		return forge.NewError(&http.Response{StatusCode: http.StatusNotFound})
	}
	answer, ok := errors.AsType[*gitlab.ErrorResponse](err)
	if !ok {
		return err
	}
	var body struct {
		Message      json.RawMessage
		Error, Scope string
		Description  string `json:"error_description"`
	}
	_ = json.Unmarshal(answer.Body, &body) // a proxy or the rate limiter may answer in HTML or plain text
	message := strings.TrimPrefix(flatten(body.Message), strconv.Itoa(answer.Response.StatusCode)+" ")
	words := []string{message, body.Error, body.Description}
	if body.Scope != "" {
		words = append(words, "the token needs one of the scopes "+body.Scope)
	}

	e := forge.NewError(answer.Response, words...)
	taken := strings.Contains(message, "already been taken")
	switch {
	case taken && strings.Contains(message, "fingerprint"):
		e.Kind = forge.ErrKeyInUse
	case taken, e.Status == http.StatusConflict:
		e.Kind = forge.ErrExists
	}
	return e
}

// flatten turns a message into one line. It is a string, a list of messages, or an object of fields and messages.
func flatten(message json.RawMessage) string {
	var text string
	var items []json.RawMessage
	var fields map[string]json.RawMessage
	var parts []string
	switch {
	case json.Unmarshal(message, &text) == nil:
		return text
	case json.Unmarshal(message, &items) == nil:
		for _, item := range items {
			parts = append(parts, flatten(item))
		}
	case json.Unmarshal(message, &fields) == nil:
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			parts = append(parts, field+" "+flatten(fields[field]))
		}
	}
	return strings.Join(parts, "; ")
}
