package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// blockTarget names the key to block or unblock.
type blockTarget struct {
	Key string `arg:"" name:"key-id" help:"A key's id, not its secret."`
}

func (k blockTarget) Validate() error {
	if k.Key == "" {
		return errors.New("name a key's id; cupo top and cupo keys list show ids")
	}
	return nil
}

type blockCmd struct {
	blockTarget
	For *string `env:"-" placeholder:"24h" help:"How long, such as 30m, 24h or 7d (default: until cupo unblock)."`
	adminClientFlags
}

func (blockCmd) Help() string {
	return `The key gets 401 from every replica within 2 s. A block is a stopgap, until the key is revoked or rotated.

Example:

    cupo block acme-cron --for 24h --admin-token-file admin.token`
}

func (c blockCmd) Run() error {
	var span string
	if c.For != nil {
		if span = *c.For; span == "" {
			return errors.New("--for is empty; give a span such as 24h, or leave it out to block until cupo unblock")
		}
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	change, err := client.Block(context.Background(), c.Key, span)
	switch {
	case err != nil:
	case !change.Confirmed:
		err = unconfirmed("block", targetArgs{Key: c.Key})
	default:
		_, err = fmt.Printf("Blocked key %s %s.\n", printable(c.Key), blockEnd(change.BlockedUntil))
	}
	if err != nil {
		return err
	}
	_, err = fmt.Println("A block is a stopgap: it is lost if memcached and every replica restart together.\n" +
		"To end the key for good, change the keys file with `cupo keys revoke`, or revoke it in your backend.")
	return err
}

func blockEnd(until time.Time) string {
	if until.IsZero() {
		return "until `cupo unblock`"
	}
	return "until " + until.UTC().Format(time.RFC3339)
}

type unblockCmd struct {
	blockTarget
	adminClientFlags
}

func (c unblockCmd) Run() error {
	client, err := c.client()
	if err != nil {
		return err
	}
	change, err := client.Unblock(context.Background(), c.Key)
	switch {
	case err != nil:
	case change.WasBlocked:
		_, err = fmt.Printf("Unblocked key %s.\n", printable(c.Key))
	default:
		_, err = fmt.Printf("Key %s was not blocked.\n", printable(c.Key))
	}
	return err
}
