package forge

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Types of Rule that a commit of ours can meet. Every other listed type rejects any direct push.
const (
	RuleSignatures     = "required_signatures"
	RuleMessage        = "commit_message_pattern"
	ruleAuthorEmail    = "commit_author_email_pattern"
	ruleCommitterEmail = "committer_email_pattern"
	ruleBranchName     = "branch_name_pattern"
	// ruleSignerEmail is the part of RuleSignatures that is about the commit's address.
	ruleSignerEmail = "required_signatures (the commit has no email address)"
)

// The types of rule in a ruleset that apply to any push, to one that creates a branch, and to one that updates it.
var (
	rulesOnCommits  = []string{RuleSignatures, RuleMessage, ruleAuthorEmail, ruleCommitterEmail}
	rulesOnCreation = []string{"creation", ruleBranchName, "required_status_checks", "workflows"}
	rulesOnUpdate   = []string{
		"pull_request", "update", "merge_queue", "required_status_checks", "required_deployments", "workflows",
		"code_scanning",
	}
)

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
	// Binding says that the caller is known to have no way around the rule.
	Binding bool `json:"-"`
}

// Admits reports whether a direct push of such a commit meets the rule.
func (r Rule) Admits(message string, signed bool) bool {
	if r.Type == RuleMessage {
		return r.matches(message)
	}
	return r.Type == RuleSignatures && signed
}

func (r Rule) matches(text string) bool {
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
			return true // a pattern that Go cannot read is no certain refusal
		}
		matches = expression.MatchString(text)
	}
	return matches != r.Parameters.Negate
}

// ForEmail returns GitHub's rules as they apply to commits with this address. It leaves out the patterns that
// the address meets. GitHub verifies a signature only if the address belongs to the key's account.
func ForEmail(rules []Rule, email string) (left []Rule) {
	for _, rule := range rules {
		if (rule.Type == ruleAuthorEmail || rule.Type == ruleCommitterEmail) && rule.matches(email) {
			continue
		}
		left = append(left, rule)
		if rule.Type == RuleSignatures && email == "" {
			left = append(left, Rule{Type: ruleSignerEmail, Binding: rule.Binding})
		}
	}
	return left
}

// Rules returns what stands between the caller and a push to the branch, from
// rulesets and from classic protection: neither endpoint knows of the other.
func (g *GitHub) Rules(ctx context.Context, branch string) ([]Rule, error) {
	escaped := url.PathEscape(branch)
	summary, _, err := get[struct {
		// Any ruleset sets Protected, even a harmless one. Protection is about classic protection alone.
		Protected  bool
		Protection *struct{ Enabled bool }
	}](ctx, g, g.path("branches/%s", escaped))
	switch {
	case errors.Is(err, ErrNotFound):
		rules, err := g.rulesetRules(ctx, escaped, rulesOnCreation)
		return slices.DeleteFunc(rules, func(r Rule) bool {
			return r.Parameters.NotOnCreate || r.Type == ruleBranchName && r.matches(branch)
		}), err
	case err != nil, !summary.Protected:
		return nil, err
	}
	rules, err := g.rulesetRules(ctx, escaped, rulesOnUpdate)
	if classic := summary.Protection; classic == nil || classic.Enabled {
		rules = append(rules, g.classicRules(ctx, escaped, classic != nil || len(rules) == 0)...)
	}
	return rules, err
}

func (g *GitHub) rulesetRules(ctx context.Context, branch string, blocking []string) ([]Rule, error) {
	all, err := list[Rule](ctx, g, g.path("rules/branches/%s", branch), nil)
	if err != nil && !Denied(err) { // a free plan answers 403, which means no rules
		return nil, err
	}
	var rules []Rule
	for _, rule := range all {
		if !slices.Contains(blocking, rule.Type) && !slices.Contains(rulesOnCommits, rule.Type) {
			continue
		}
		ruleset, _, err := get[struct {
			Bypass string `json:"current_user_can_bypass"`
		}](ctx, g, g.path("rulesets/%d", rule.RulesetID))
		if ruleset.Bypass != "always" && ruleset.Bypass != "exempt" {
			rule.Binding = err == nil && ruleset.Bypass != ""
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// classicRules reads classic protection, which only an admin or an App with the permission Administration may do.
// For anyone else, a protection that is likely to exist counts as a rule that may reject the push.
func (g *GitHub) classicRules(ctx context.Context, branch string, likely bool) []Rule {
	type setting struct{ Enabled bool }
	type actors struct{ Users, Teams, Apps []struct{} }
	type reviews struct {
		Bypass actors `json:"bypass_pull_request_allowances"`
	}
	protection, _, err := get[struct {
		Admins     setting                     `json:"enforce_admins"`
		Signatures setting                     `json:"required_signatures"`
		Locked     setting                     `json:"lock_branch"`
		Reviews    *reviews                    `json:"required_pull_request_reviews"`
		Checks     struct{ Contexts []string } `json:"required_status_checks"`
		Pushers    *actors                     `json:"restrictions"`
	}](ctx, g, g.path("branches/%s/protection", branch))
	if err != nil {
		if likely && !strings.Contains(err.Error(), "Branch not protected") {
			return []Rule{{Type: "branch protection"}}
		}
		return nil
	}

	// An App is no admin, so the exception for admins may not apply to it.
	token, _ := g.credentials(ctx) // the request above has just used them
	isApp := Token{Value: token}.OfInstallation()
	var rules []Rule
	add := func(applies bool, ruleType string, certain bool) {
		if applies && (protection.Admins.Enabled || isApp) {
			rules = append(rules, Rule{Type: ruleType, Binding: certain && protection.Admins.Enabled})
		}
	}
	bypass := cmp.Or(protection.Reviews, &reviews{}).Bypass // the caller may be among these
	add(protection.Reviews != nil, "pull_request", len(bypass.Users)+len(bypass.Teams)+len(bypass.Apps) == 0)
	add(len(protection.Checks.Contexts) > 0, "required_status_checks", true)
	add(protection.Locked.Enabled, "update", true)
	add(protection.Signatures.Enabled, RuleSignatures, true)
	add(isApp && protection.Pushers != nil && len(protection.Pushers.Apps) == 0, "restrictions", false)
	return rules
}

// FirstCommitRemedy is the way past a rule in an empty repository, where no pull request is possible.
const FirstCommitRemedy = "have a user who may bypass the rule push a first commit, such as a README; " +
	"then run again with --pull-request"

// Remedy says how a push can meet the rule, or get around it.
func (r Rule) Remedy(emptyRepository bool) string {
	pattern := r.Parameters.Operator + " " + r.Parameters.Pattern
	if r.Parameters.Negate {
		pattern = "not " + pattern
	}
	switch r.Type {
	case RuleSignatures:
		return "sign the commit with --gpg-key-ring or --ssh-signing-key-file"
	case ruleSignerEmail:
		return "set --author-email to a verified address of the account that has the signing key"
	case RuleMessage:
		return "give a --commit-message that meets the rule: " + pattern
	case ruleAuthorEmail, ruleCommitterEmail:
		return "give an --author-email that meets the rule: " + pattern
	case ruleBranchName:
		return "give a --branch that meets the rule: " + pattern
	}
	if emptyRepository {
		return FirstCommitRemedy
	}
	return "add --pull-request to propose the change instead; or use a token whose user may bypass the rule"
}

// OnCommits reports whether the rule is about the commit itself, and not about the branch.
func (r Rule) OnCommits() bool {
	return r.Type == ruleSignerEmail || slices.Contains(rulesOnCommits, r.Type)
}
