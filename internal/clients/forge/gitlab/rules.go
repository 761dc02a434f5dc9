package gitlab

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

const protectedBranch = "protected branch"

// Rules returns the rules that may reject the author's push to the branch: its protection, and the push rules.
func (c *client) Rules(ctx context.Context, name string, author forge.Author) ([]forge.Rule, error) {
	var rules []forge.Rule
	branch, _, err := c.api(ctx).Branches.GetBranch(c.project, name)
	err = classify(err)
	isDefault := err == nil && branch.Default
	switch {
	case errors.Is(err, forge.ErrNotFound):
		rules, isDefault, err = c.creationRules(ctx, name)
	case err == nil && branch.Protected && !branch.CanPush:
		rules = []forge.Rule{{Type: protectedBranch, Binding: true}}
	}
	if err != nil {
		return nil, err
	}

	// Only the paid tiers have push rules, and only a Maintainer may read them. With none set, the answer is null.
	push, _, err := c.api(ctx).Projects.GetProjectPushRules(c.project)
	if err != nil || push == nil {
		return rules, ignoreUnreadable(classify(err))
	}
	if !isDefault {
		rules = append(rules, unmet(pattern(forge.RuleBranchName, push.BranchNameRegex), name)...)
	}
	return slices.Concat(rules, commitRules(push), c.authorRules(ctx, push, author)), nil
}

func ignoreUnreadable(err error) error {
	if forge.Denied(err) || errors.Is(err, forge.ErrBadToken) {
		return nil
	}
	return err
}

// creationRules is for a branch that does not exist, of which GitLab does not say whether the caller may push to it.
// The caller's role may also come from a shared group, so these rules are never certain.
func (c *client) creationRules(ctx context.Context, name string) (rules []forge.Rule, isDefault bool, err error) {
	project, err := c.getProject(ctx)
	if err != nil {
		return nil, false, forge.IgnoreNotFound(err)
	}
	role := roleIn(project)
	if project.EmptyRepo { // the first branch becomes the default one, which by default only Maintainers may push to
		if role == gitlab.DeveloperPermissions {
			rules = []forge.Rule{{Type: protectedBranch}}
		}
		return rules, true, nil
	}

	api, options := c.api(ctx), &gitlab.ListProtectedBranchesOptions{ListOptions: page()}
	all, err := list(func(next gitlab.PaginationOptionFunc) ([]*gitlab.ProtectedBranch, *gitlab.Response, error) {
		return api.ProtectedBranches.ListProtectedBranches(c.project, options, next)
	})
	// If several protections match a branch, the most permissive one applies.
	var protected, allowed bool
	for _, protection := range all {
		if matchesWildcard(protection.Name, name) {
			protected = true
			allowed = allowed || slices.ContainsFunc(protection.PushAccessLevels,
				func(level *gitlab.BranchAccessDescription) bool {
					return level.DeployKeyID == 0 && level.AccessLevel > 0 && level.AccessLevel <= role
				})
		}
	}
	if protected && !allowed {
		rules = []forge.Rule{{Type: protectedBranch}}
	}
	return rules, false, ignoreUnreadable(err)
}

func roleIn(project *gitlab.Project) (role gitlab.AccessLevelValue) {
	if project.Permissions == nil {
		return 0
	}
	if access := project.Permissions.ProjectAccess; access != nil {
		role = access.AccessLevel
	}
	if access := project.Permissions.GroupAccess; access != nil {
		role = max(role, access.AccessLevel)
	}
	return role
}

// matchesWildcard reports whether a protection's name, in which * stands for any text, covers a branch.
func matchesWildcard(protection, branch string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(protection), `\*`, ".*")
	return regexp.MustCompile("^" + expression + "$").MatchString(branch)
}

// pattern returns the rule that a text must match a regular expression. GitLab's syntax is RE2, as in Go.
func pattern(ruleType, expression string) forge.Rule {
	rule := forge.Rule{Type: ruleType, Binding: true}
	rule.Parameters.Operator, rule.Parameters.Pattern = "regex", expression
	return rule
}

func unmet(rule forge.Rule, text string) []forge.Rule {
	if rule.Matches(text) {
		return nil
	}
	return []forge.Rule{rule}
}

// commitRules returns the push rules on a commit's message and signature. Preflight tests them on the planned commit.
func commitRules(push *gitlab.ProjectPushRules) (rules []forge.Rule) {
	if push.CommitMessageRegex != "" {
		rules = append(rules, pattern(forge.RuleMessage, push.CommitMessageRegex))
	}
	if push.CommitMessageNegativeRegex != "" {
		rule := pattern(forge.RuleMessage, push.CommitMessageNegativeRegex)
		rule.Parameters.Negate = true
		rules = append(rules, rule)
	}
	if push.RejectNonDCOCommits {
		rule := pattern(forge.RuleMessage, `(?i)Signed-off-by:.+<.+@.+>`)
		rule.Fix = "add --commit-message-appendix 'Signed-off-by: NAME <EMAIL>'"
		rules = append(rules, rule)
	}
	if push.RejectUnsignedCommits {
		rules = append(rules, forge.Rule{Type: forge.RuleSignatures, Binding: true})
	}
	return rules
}

// authorRules returns the push rules that the author does not meet, or may not meet.
func (c *client) authorRules(ctx context.Context, push *gitlab.ProjectPushRules, author forge.Author) []forge.Rule {
	var rules []forge.Rule
	// GitLab ignores case in this pattern.
	if !pattern(forge.RuleAuthorEmail, "(?i)"+push.AuthorEmailRegex).Matches(author.Email) {
		rules = append(rules, pattern(forge.RuleAuthorEmail, push.AuthorEmailRegex))
	}
	if push.MemberCheck && author.Email == "" {
		const fix = "set --author-email to the address of a GitLab user"
		rules = append(rules, forge.Rule{Type: "member_check", Binding: true, Fix: fix})
	}
	if !push.CommitCommitterCheck && !push.CommitCommitterNameCheck {
		return rules
	}
	user, _, err := c.api(ctx).Users.CurrentUser()
	if err != nil { // the push reports what cannot be known here
		return rules
	}
	// The user may have other verified addresses, so only an empty one is certain to be rejected.
	if push.CommitCommitterCheck && !strings.EqualFold(author.Email, user.Email) {
		fix := "set --author-email to a verified address of the token's user, such as " + user.Email
		rules = append(rules, forge.Rule{Type: "commit_committer_check", Binding: author.Email == "", Fix: fix})
	}
	if push.CommitCommitterNameCheck && author.Name != user.Name {
		fix := "set --author-name to the name of the token's user: " + user.Name
		rules = append(rules, forge.Rule{Type: "commit_committer_name_check", Binding: true, Fix: fix})
	}
	return rules
}
