package forge

import (
	"regexp"
	"slices"
	"strings"
)

// The types of Rule that a commit can meet. Every other listed type rejects any direct push.
const (
	RuleSignatures     = "required_signatures"
	RuleMessage        = "commit_message_pattern"
	RuleAuthorEmail    = "commit_author_email_pattern"
	RuleCommitterEmail = "committer_email_pattern"
	RuleBranchName     = "branch_name_pattern"
	// RuleSignerEmail is the part of RuleSignatures that is about the commit's address.
	RuleSignerEmail = "required_signatures (the commit has no email address)"
)

// Author is the author and committer of the commits that will be pushed.
type Author struct{ Name, Email string }

// Rule is a branch's rule that may reject a direct push by the caller.
type Rule struct {
	Type       string `json:"type"`
	RulesetID  int64  `json:"ruleset_id"`
	Parameters struct {
		Operator    string `json:"operator"`
		Pattern     string `json:"pattern"`
		Negate      bool   `json:"negate"`
		NotOnCreate bool   `json:"do_not_enforce_on_create"`
	} `json:"parameters"`
	// Binding says that the caller is known to be unable to bypass the rule.
	Binding bool `json:"-"`
	// Fix says how a commit can meet a rule that only one provider has.
	Fix string `json:"-"`
}

// Admits reports whether a direct push of such a commit meets the rule.
func (r Rule) Admits(message string, signed bool) bool {
	if r.Type == RuleMessage {
		return r.Matches(message)
	}
	return r.Type == RuleSignatures && signed
}

// Matches reports whether the text meets the rule's pattern.
func (r Rule) Matches(text string) bool {
	var matches bool
	switch pattern := r.Parameters.Pattern; r.Parameters.Operator {
	case "starts_with":
		matches = strings.HasPrefix(text, pattern)
	case "ends_with":
		matches = strings.HasSuffix(strings.TrimSpace(text), pattern)
	case "contains":
		matches = strings.Contains(text, pattern)
	default:
		expression, err := regexp.Compile("(?m)" + pattern)
		if err != nil {
			return true // a pattern that Go cannot read does not prove a rejection
		}
		matches = expression.MatchString(text)
	}
	return matches != r.Parameters.Negate
}

// FirstCommitRemedy is the fix for a rule in an empty repository, where no pull request is possible.
const FirstCommitRemedy = "have a user who may bypass the rule push a first commit, such as a README; " +
	"then run again with --pull-request"

// Remedy says how a push can meet the rule, or get around it.
func (r Rule) Remedy(emptyRepository bool) string {
	if r.Fix != "" {
		return r.Fix
	}
	pattern := r.Parameters.Operator + " " + r.Parameters.Pattern
	if r.Parameters.Negate {
		pattern = "not " + pattern
	}
	switch r.Type {
	case RuleSignatures:
		return "sign the commit with --gpg-key-ring or --ssh-signing-key-file"
	case RuleSignerEmail:
		return "set --author-email to a verified address of the account that has the signing key"
	case RuleMessage:
		return "give a --commit-message that meets the rule: " + pattern
	case RuleAuthorEmail, RuleCommitterEmail:
		return "give an --author-email that meets the rule: " + pattern
	case RuleBranchName:
		return "give a --branch that meets the rule: " + pattern
	}
	if emptyRepository {
		return FirstCommitRemedy
	}
	return "add --pull-request to propose the change instead; or use a token whose user may bypass the rule"
}

// OnCommits reports whether the rule is about the commit itself, and not about the branch.
func (r Rule) OnCommits() bool {
	onCommits := []string{RuleSignatures, RuleSignerEmail, RuleMessage, RuleAuthorEmail, RuleCommitterEmail}
	return r.Fix != "" || slices.Contains(onCommits, r.Type)
}
