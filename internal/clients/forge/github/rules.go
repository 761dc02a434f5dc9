package github

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// The types of rule in a ruleset that apply to any push, to one that creates a branch, and to one that updates it.
var (
	rulesOnCommits = []string{
		forge.RuleSignatures, forge.RuleMessage, forge.RuleAuthorEmail, forge.RuleCommitterEmail,
	}
	rulesOnCreation = []string{"creation", forge.RuleBranchName, "required_status_checks", "workflows"}
	rulesOnUpdate   = []string{
		"pull_request", "update", "merge_queue", "required_status_checks", "required_deployments", "workflows",
		"code_scanning",
	}
)

// Rules returns the rules that may reject the author's push to the branch.
func (c *client) Rules(ctx context.Context, branch string, author forge.Author) ([]forge.Rule, error) {
	all, err := c.branchRules(ctx, branch)
	var rules []forge.Rule
	for _, rule := range all {
		onEmail := rule.Type == forge.RuleAuthorEmail || rule.Type == forge.RuleCommitterEmail
		if onEmail && rule.Matches(author.Email) {
			continue
		}
		rules = append(rules, rule)
		// GitHub verifies a signature only if the address belongs to the key's account.
		if rule.Type == forge.RuleSignatures && author.Email == "" {
			rules = append(rules, forge.Rule{Type: forge.RuleSignerEmail, Binding: rule.Binding})
		}
	}
	return rules, err
}

// branchRules reads both rulesets and classic protection, because each has its own endpoint.
func (c *client) branchRules(ctx context.Context, branch string) ([]forge.Rule, error) {
	escaped := url.PathEscape(branch)
	summary, _, err := get[struct {
		// Any ruleset sets Protected, even a harmless one. Protection is about classic protection alone.
		Protected  bool
		Protection *struct{ Enabled bool }
	}](ctx, c, c.path("branches/%s", escaped))
	switch {
	case errors.Is(err, forge.ErrNotFound):
		rules, err := c.rulesetRules(ctx, escaped, rulesOnCreation)
		return slices.DeleteFunc(rules, func(r forge.Rule) bool {
			return r.Parameters.NotOnCreate || r.Type == forge.RuleBranchName && r.Matches(branch)
		}), err
	case err != nil, !summary.Protected:
		return nil, err
	}
	rules, err := c.rulesetRules(ctx, escaped, rulesOnUpdate)
	if classic := summary.Protection; classic == nil || classic.Enabled {
		rules = append(rules, c.classicRules(ctx, escaped, classic != nil || len(rules) == 0)...)
	}
	return rules, err
}

func (c *client) rulesetRules(ctx context.Context, branch string, blocking []string) ([]forge.Rule, error) {
	all, err := list[forge.Rule](ctx, c, c.path("rules/branches/%s", branch), nil)
	if err != nil && !forge.Denied(err) { // a free plan answers 403, which means no rules
		return nil, err
	}
	var rules []forge.Rule
	for _, rule := range all {
		if !slices.Contains(blocking, rule.Type) && !slices.Contains(rulesOnCommits, rule.Type) {
			continue
		}
		ruleset, _, err := get[struct {
			Bypass string `json:"current_user_can_bypass"`
		}](ctx, c, c.path("rulesets/%d", rule.RulesetID))
		if ruleset.Bypass != "always" && ruleset.Bypass != "exempt" {
			rule.Binding = err == nil && ruleset.Bypass != ""
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// classicRules reads classic protection, which only an admin or an App with the permission Administration may do.
// For anyone else, a protection that is likely to exist counts as a rule that may reject the push.
func (c *client) classicRules(ctx context.Context, branch string, likely bool) []forge.Rule {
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
	}](ctx, c, c.path("branches/%s/protection", branch))
	if err != nil {
		if likely && !strings.Contains(err.Error(), "Branch not protected") {
			return []forge.Rule{{Type: "branch protection"}}
		}
		return nil
	}

	// An App is no admin, so the exception for admins may not apply to it.
	token, _ := c.credentials(ctx) // the request above has just used them
	isApp := forge.Token{Value: token}.OfInstallation()
	var rules []forge.Rule
	add := func(applies bool, ruleType string, certain bool) {
		if applies && (protection.Admins.Enabled || isApp) {
			rules = append(rules, forge.Rule{Type: ruleType, Binding: certain && protection.Admins.Enabled})
		}
	}
	bypass := cmp.Or(protection.Reviews, &reviews{}).Bypass // the caller may be among these
	add(protection.Reviews != nil, "pull_request", len(bypass.Users)+len(bypass.Teams)+len(bypass.Apps) == 0)
	add(len(protection.Checks.Contexts) > 0, "required_status_checks", true)
	add(protection.Locked.Enabled, "update", true)
	add(protection.Signatures.Enabled, forge.RuleSignatures, true)
	add(isApp && protection.Pushers != nil && len(protection.Pushers.Apps) == 0, "restrictions", false)
	return rules
}
