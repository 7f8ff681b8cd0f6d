package main

import (
	"context"
	"fmt"

	"github.com/cupo-ratelimit/cupo/extauthz/admin"
)

type resetCmd struct {
	targetArgs
	adminClientFlags
}

func (resetCmd) Help() string {
	return `A key's reset leaves the limits that its account shares. An account's reset takes in its keys.

Examples:

    cupo reset acme-prod --admin-token-file admin.token
    cupo reset --account acme --admin-token-file admin.token`
}

func (c resetCmd) Run() error {
	client, err := c.client()
	if err != nil {
		return err
	}
	change, err := client.Reset(context.Background(), admin.Target(c.targetArgs))
	switch {
	case err != nil:
	case !change.Confirmed:
		err = unconfirmed("reset", c.targetArgs)
	case c.Key != "":
		_, err = fmt.Printf("Reset %s in every policy. The limits that it shares with other keys keep their counts.\n", c.targetArgs)
	default:
		_, err = fmt.Printf("Reset %s and its keys in every policy.\n", c.targetArgs)
	}
	return err
}
