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
	RuleSignatures = "required_signatures"
	RuleMessage    = "commit_message_pattern"
)

// Rule is a branch's rule that may reject a direct push by the caller.
type Rule struct {
	Type       string `json:"type"`
	RulesetID  int64  `json:"ruleset_id"`
	Parameters struct {
		Operator string `json:"operator"`
		Pattern  string `json:"pattern"`
		Negate   bool   `json:"negate"`
	} `json:"parameters"`
	// Binding says that the caller is known to have no way around the rule.
	Binding bool `json:"-"`
}

// Admits reports whether a direct push of such a commit meets the rule.
func (r Rule) Admits(message string, signed bool) bool {
	if r.Type != RuleMessage {
		return r.Type == RuleSignatures && signed
	}
	var matches bool
	switch pattern := r.Parameters.Pattern; r.Parameters.Operator {
	case "starts_with":
		matches = strings.HasPrefix(message, pattern)
	case "ends_with":
		matches = strings.HasSuffix(strings.TrimSpace(message), pattern)
	case "contains":
		matches = strings.Contains(message, pattern)
	default:
		var err error
		if matches, err = regexp.MatchString("(?m)"+pattern, message); err != nil {
			return true // a pattern that Go cannot read is no certain refusal
		}
	}
	return matches != r.Parameters.Negate
}

// Rules returns what stands between the caller and a push to the branch, from
// rulesets and from classic protection: neither endpoint knows of the other.
func (g *GitHub) Rules(ctx context.Context, branch string) ([]Rule, error) {
	branch = url.PathEscape(branch)
	summary, _, err := get[struct{ Protected bool }](ctx, g, g.path("branches/%s", branch))
	switch {
	case errors.Is(err, ErrNotFound): // rulesets also bind the push that makes a branch
		return g.rulesetRules(ctx, branch, "creation", RuleSignatures, RuleMessage)
	case err != nil, !summary.Protected:
		return nil, err
	}
	rules, err := g.rulesetRules(ctx, branch, "pull_request", "update", "merge_queue", "required_status_checks",
		"required_deployments", "workflows", "code_scanning", RuleSignatures, RuleMessage)
	return append(rules, g.classicRules(ctx, branch, len(rules) == 0)...), err
}

func (g *GitHub) rulesetRules(ctx context.Context, branch string, blocking ...string) ([]Rule, error) {
	all, err := list[Rule](ctx, g, g.path("rules/branches/%s", branch), nil)
	if err != nil && !Denied(err) { // a free plan answers 403, which means no rules
		return nil, err
	}
	var rules []Rule
	for _, rule := range all {
		if !slices.Contains(blocking, rule.Type) {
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

// classicRules reads classic protection, which only an admin may. For anyone
// else, a protection that no ruleset explains counts as a rule that may bind.
func (g *GitHub) classicRules(ctx context.Context, branch string, unexplained bool) []Rule {
	type setting struct{ Enabled bool }
	type reviews struct {
		Bypass struct{ Users, Teams, Apps []struct{} } `json:"bypass_pull_request_allowances"`
	}
	protection, _, err := get[struct {
		Admins     setting                     `json:"enforce_admins"`
		Signatures setting                     `json:"required_signatures"`
		Locked     setting                     `json:"lock_branch"`
		Reviews    *reviews                    `json:"required_pull_request_reviews"`
		Checks     struct{ Contexts []string } `json:"required_status_checks"`
	}](ctx, g, g.path("branches/%s/protection", branch))

	var rules []Rule
	bypass := cmp.Or(protection.Reviews, &reviews{}).Bypass // the caller may be among these
	add := func(applies bool, ruleType string) {
		if applies && protection.Admins.Enabled {
			rules = append(rules, Rule{Type: ruleType, Binding: ruleType != "pull_request" || len(bypass.Users)+len(bypass.Teams)+len(bypass.Apps) == 0})
		}
	}
	add(protection.Reviews != nil, "pull_request")
	add(len(protection.Checks.Contexts) > 0, "required_status_checks")
	add(protection.Locked.Enabled, "update")
	add(protection.Signatures.Enabled, RuleSignatures)
	if err != nil && unexplained && !strings.Contains(err.Error(), "Branch not protected") {
		rules = append(rules, Rule{Type: "branch protection"})
	}
	return rules
}

// Remedy says how a push can meet the rule, or get around it.
func (r Rule) Remedy() string {
	switch r.Type {
	case RuleSignatures:
		return "sign the commit with --gpg-key-ring or --ssh-signing-key-file"
	case RuleMessage:
		return "give a --commit-message that meets the rule: " + r.Parameters.Operator + " " + r.Parameters.Pattern
	}
	return "add --pull-request to propose the change instead; or use a token whose user may bypass the rule"
}
