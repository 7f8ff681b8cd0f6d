package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/keys/edit"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

type keysLimitCmd struct {
	backendKeyArgument
	Limits []string `arg:"" name:"policy.limit=n" help:"N is a number, unlimited, '{limit: 10, burst: 50}', or default to remove the override."`
}

func (c *keysLimitCmd) Run() error {
	policies, err := policy.Load(c.Config)
	if err != nil {
		return err
	}
	change := edit.LimitChange{ID: string(c.ID), Set: keys.Limits{}}
	change.Check = func(set *keys.Set) yamlfile.Faults {
		faults := policies.CheckReferences(set.References())
		if faults != nil && c.Config == "" {
			faults[len(faults)-1].Fix += " (these are the shipped policies; name your own with --config)"
		}
		return faults
	}
	for _, argument := range c.Limits {
		name, value, _ := strings.Cut(argument, "=")
		switch _, repeated := change.Set[name]; {
		case value == "":
			return fmt.Errorf("%q has no value; write POLICY.LIMIT=N, as in tiered.key=1000", yamlfile.Mask(argument))
		case repeated || slices.Contains(change.Unset, name):
			return fmt.Errorf("%s is given twice", yamlfile.Mask(name))
		case value == "default":
			change.Unset = append(change.Unset, name)
		default:
			if change.Set[name], err = parseQuota(value); err != nil {
				return fmt.Errorf("%s: %w", yamlfile.Mask(name), err)
			}
		}
	}
	return c.apply(func(lookedUp bool) error {
		change.LookedUp = lookedUp
		return edit.Limit(c.Keys, change)
	})
}

func parseQuota(text string) (quota keys.Quota, err error) {
	err = yamlfile.Unmarshal(yamlfile.New("", []byte(text)), &quota)
	if faults, ok := errors.AsType[yamlfile.Faults](err); ok {
		err = faults[0]
	}
	return quota, err
}
