package githost

import (
	"net/http"
	"slices"
	"strconv"
)

// Hook is a webhook.
type Hook struct {
	ID     int      `json:"id"`
	Events []string `json:"events"`
	Config struct {
		URL         string `json:"url"`
		ContentType string `json:"content_type"`
		Secret      string `json:"secret"`
	} `json:"config"`
	LastResponse struct {
		Status  string `json:"status"`
		Message string `json:"message"`
	} `json:"last_response"`
}

// Hooks returns the webhooks, with their secrets.
func (r *Repo) Hooks() []Hook {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	return slices.Clone(r.hooks)
}

// DeleteHooks removes every webhook.
func (r *Repo) DeleteHooks() {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	r.hooks = nil
}

func masked(hook Hook) Hook {
	hook.Config.Secret = "********"
	return hook
}

func listHooks(c *call) error {
	hooks := c.repo.Hooks()
	for i := range hooks {
		hooks[i] = masked(hooks[i])
	}
	sendPage(c, hooks)
	return nil
}

func createHook(c *call) error {
	var hook Hook
	if err := c.decode(&hook); err != nil {
		return err
	}
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	for _, other := range c.repo.hooks {
		if other.Config.URL == hook.Config.URL {
			return invalid("Validation Failed", "Hook", "", "Hook already exists on this repository")
		}
		hook.ID = max(hook.ID, other.ID)
	}
	hook.ID++
	c.repo.hooks = append(c.repo.hooks, hook)
	c.send(http.StatusCreated, masked(hook))
	return nil
}

func deleteHook(c *call) error {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	c.repo.hooks = slices.DeleteFunc(c.repo.hooks,
		func(hook Hook) bool { return strconv.Itoa(hook.ID) == c.r.PathValue("hook") })
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
