package gitlab

import (
	"context"
	"errors"
	"fmt"
	"strings"

	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// A team on GitLab is a group with which the project is shared.

// roles maps the permissions of --team to GitLab's roles, as the flux CLI does.
func roles() map[string]gitlab.AccessLevelValue {
	return map[string]gitlab.AccessLevelValue{
		"pull":     gitlab.GuestPermissions,
		"triage":   gitlab.ReporterPermissions,
		"push":     gitlab.DeveloperPermissions,
		"maintain": gitlab.MaintainerPermissions,
		"admin":    gitlab.OwnerPermissions,
	}
}

// sharedRole returns the role that a group has in the project; zero for none.
func (c *client) sharedRole(ctx context.Context, group string) (gitlab.AccessLevelValue, error) {
	project, err := c.getProject(ctx)
	if err != nil {
		return 0, err
	}
	for _, shared := range project.SharedWithGroups {
		if strings.EqualFold(shared.GroupFullPath, group) {
			return gitlab.AccessLevelValue(shared.GroupAccessLevel), nil
		}
	}
	return 0, nil
}

// Permission returns the permission of a group, which is specified by its full path; empty for none.
func (c *client) Permission(ctx context.Context, group string) (string, error) {
	role, err := c.sharedRole(ctx, group)
	switch {
	case role == 0 && strings.HasPrefix(strings.ToLower(c.project), strings.ToLower(group)+"/"):
		return "", forge.ErrParentGroup
	case role == 0:
		return "", err
	}
	for permission, level := range roles() {
		if level == role {
			return permission, nil
		}
	}
	return fmt.Sprintf("access level %d", role), nil
}

// Grant shares the project with a group. GitLab cannot change a share, so an existing one is replaced.
func (c *client) Grant(ctx context.Context, grant forge.Grant) error {
	role, known := roles()[grant.Permission]
	if !known {
		return &forge.Error{Message: "the permission must be pull, triage, push, maintain or admin"}
	}
	api := c.api(ctx)
	group, _, err := api.Groups.GetGroup(grant.Team, &gitlab.GetGroupOptions{WithProjects: new(false)})
	if err != nil {
		return classify(err)
	}
	before, err := c.sharedRole(ctx, group.FullPath)
	if err != nil || before == role {
		return err
	}
	if before != 0 {
		_, err := api.Projects.DeleteSharedProjectFromGroup(c.project, group.ID)
		if err := forge.IgnoreNotFound(classify(err)); err != nil {
			return err
		}
	}
	share := func(role gitlab.AccessLevelValue) error {
		options := &gitlab.ShareWithGroupOptions{GroupID: &group.ID, GroupAccess: &role}
		_, err := api.Projects.ShareProjectWithGroup(c.project, options)
		err = classify(err)
		if !errors.Is(err, forge.ErrExists) {
			return err
		}
		// GitLab answers 409 to every share that is not valid, and also if an earlier try succeeded.
		if now, _ := c.sharedRole(ctx, group.FullPath); now == role {
			return nil
		}
		return err
	}
	err = share(role)
	if err != nil && before != 0 { // the group must not lose the access that it had
		return errors.Join(err, share(before))
	}
	return err
}
