package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

type checkCmd struct {
	Config string `help:"The policies to check. Without it, keys are checked against the shipped policies." placeholder:"FILE"`
	Keys   string `help:"The keys to check: a file or a directory." placeholder:"PATH"`
}

func (*checkCmd) Help() string {
	return `Prints each fault with its file, line and fix, and then exits 1. With neither flag it checks this folder's cupo.yaml and keys.yaml, if they are there.

Example:

    cupo check --config cupo.yaml --keys keys.yaml`
}

func (c *checkCmd) Run() error {
	if c.Config == "" && c.Keys == "" {
		c.Config, c.Keys = ifPresent("cupo.yaml"), ifPresent("keys.yaml")
	}
	policies, configErr := config.Load(c.Config)
	var keysErr error
	var set *keys.Set
	if c.Keys != "" {
		if set, keysErr = keys.Load(c.Keys); keysErr == nil && configErr == nil {
			keysErr = policies.CheckKeys(set).Err()
			if _, notes := set.Warnings(policies.Lookup != nil); notes != nil {
				fmt.Println(notes.Err())
			}
		}
	}
	if configErr == nil {
		configErr = policies.Warnings.Err()
		if notes := policies.Notes.Err(); notes != nil {
			fmt.Println(notes)
		}
	}
	if errs := errors.Join(configErr, keysErr); errs != nil {
		// With no prefix, so that editors can follow each file:line.
		fmt.Fprintln(os.Stderr, errs)
		return errors.New("the check failed")
	}
	fmt.Printf("%s: ok (policies: %d)\n", cmp.Or(c.Config, "the shipped policies"), len(policies.Policies))
	if policies.Default == nil {
		fmt.Println("There is no default policy: a request gets 500 unless its route names a policy or a match fits it.")
	}
	if set != nil {
		fmt.Printf("%s: ok (keys: %d)\n", c.Keys, set.Len())
	}
	return nil
}

func ifPresent(path string) string {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}
