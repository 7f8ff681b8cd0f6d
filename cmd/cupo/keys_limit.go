package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/keys/edit"
)

type keysLimitCmd struct {
	backendKeyArgument
	Limits []string `arg:"" name:"policy.limit=n" help:"N is a number, unlimited, '{limit: 10, burst: 50}', or default to remove the override."`
}

func (c *keysLimitCmd) Run() error {
	policies, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	change := edit.LimitChange{ID: string(c.ID), Set: keys.Limits{}}
	change.Check = func(set *keys.Set) config.Errors {
		errs := policies.CheckReferences(set.References())
		if errs != nil && c.Config == "" {
			errs[len(errs)-1].Fix += " (these are the shipped policies; name your own with --config)"
		}
		return errs
	}
	for _, argument := range c.Limits {
		name, value, _ := strings.Cut(argument, "=")
		switch _, repeated := change.Set[name]; {
		case value == "":
			return fmt.Errorf("%q has no value; write POLICY.LIMIT=N, as in tiered.key=1000", keys.Mask(argument))
		case repeated || slices.Contains(change.Unset, name):
			return fmt.Errorf("%s is given twice", keys.Mask(name))
		case value == "default":
			change.Unset = append(change.Unset, name)
		default:
			if change.Set[name], err = keys.ParseQuota(value); err != nil {
				return fmt.Errorf("%s: %w", keys.Mask(name), err)
			}
		}
	}
	return c.apply(func(lookedUp bool) error {
		change.LookedUp = lookedUp
		return edit.Limit(c.Keys, change)
	})
}
