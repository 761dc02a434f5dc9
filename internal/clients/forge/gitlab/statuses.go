package gitlab

import (
	"context"

	gitlab "gitlab.com/gitlab-org/api/client-go"
)

// StatusNames returns the name of each status that a commit has.
func (c *client) StatusNames(ctx context.Context, commit string) (names []string, err error) {
	api, options := c.api(ctx), &gitlab.GetCommitStatusesOptions{ListOptions: page()}
	statuses, err := list(func(next gitlab.PaginationOptionFunc) ([]*gitlab.CommitStatus, *gitlab.Response, error) {
		return api.Commits.GetCommitStatuses(c.project, commit, options, next)
	})
	for _, status := range statuses {
		names = append(names, status.Name)
	}
	return names, err
}
