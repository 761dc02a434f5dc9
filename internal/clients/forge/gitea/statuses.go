package gitea

import (
	"context"

	"code.gitea.io/sdk/gitea"
)

// StatusNames returns the name of each status that a commit has.
func (c *client) StatusNames(ctx context.Context, commit string) (names []string, err error) {
	statuses, err := pages(func(page gitea.ListOptions) ([]*gitea.Status, *gitea.Response, error) {
		return c.api(ctx).ListStatuses(c.repo.Owner, c.repo.Name, commit, gitea.ListStatusesOption{ListOptions: page})
	})
	for _, status := range statuses {
		names = append(names, status.Context)
	}
	return names, err
}
