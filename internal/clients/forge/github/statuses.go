package github

import "context"

// StatusNames returns the name of each status that a commit has.
func (c *client) StatusNames(ctx context.Context, commit string) (names []string, err error) {
	statuses, err := list[struct{ Context string }](ctx, c, c.path("commits/%s/statuses", commit), nil)
	for _, status := range statuses {
		names = append(names, status.Context)
	}
	return names, err
}
