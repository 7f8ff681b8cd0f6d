package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/keys/edit"
)

type keysCmd struct {
	Add    keysAddCmd    `cmd:"" help:"Add a key, and print its secret."`
	Limit  keysLimitCmd  `cmd:"" help:"Give a key its own number for a limit."`
	Rotate keysRotateCmd `cmd:"" help:"Give a key a new secret, and print it. Its counters carry on."`
	Revoke keysRevokeCmd `cmd:"" help:"End a key for good."`
	List   keysListCmd   `cmd:"" help:"List the keys."`
	Find   keysFindCmd   `cmd:"" help:"Read a secret on stdin, and print its key's id."`
	Import keysImportCmd `cmd:"" help:"Add existing secrets from CSV: ID,SECRET[,ACCOUNT]."`
}

func (keysCmd) Help() string {
	return `Examples:

    cupo keys add acme-prod --account acme --keys keys.yaml
    cupo keys limit acme-prod tiered.key=1000 --keys keys.yaml
    cupo keys rotate acme-prod --overlap 24h --keys keys.yaml
    cupo keys revoke acme-prod --keys keys.yaml`
}

type keysFlag struct {
	Keys string `required:"" placeholder:"FILE_OR_DIR" help:"The keys file, or a directory of them."`
}

type keyArgument struct {
	ID keys.Name `arg:"" help:"The key's id."`
	keysFlag
}

func (a *keyArgument) Validate() error {
	if a.ID == "" {
		return errors.New("name the key with an id")
	}
	return nil
}

type keysAddCmd struct {
	keyArgument
	Account  keys.Name      `env:"-" help:"The account whose limits and plan the key shares."`
	Policies []string       `env:"-" placeholder:"NAME" help:"The only policies that the key may use."`
	Expires  keys.Timestamp `env:"-" placeholder:"DATE" help:"When the key stops working, as in 2027-06-01."`
	Config   string         `placeholder:"FILE" help:"The server's cupo.yaml, to check --policies against."`
}

func (c *keysAddCmd) Run() error {
	if at := c.Expires.Time; !at.IsZero() && !at.After(time.Now()) {
		return fmt.Errorf("--expires %s has already passed", c.Expires)
	}
	if err := c.checkPolicies(); err != nil {
		return fmt.Errorf("--policies: %w", err)
	}
	secret := keys.NewSecret()
	key := edit.NewKey{ID: string(c.ID), Account: string(c.Account), Digest: keys.DigestOf(secret), Policies: c.Policies, Expires: c.Expires}
	if _, err := edit.Add(c.Keys, key); err != nil {
		return err
	}
	return printSecret(secret)
}

// checkPolicies refuses a name that would only ever give 403. Without --config
// the server's policies are not known, so an unknown name is only a warning.
func (c *keysAddCmd) checkPolicies() error {
	if c.Policies == nil {
		return nil
	}
	if len(c.Policies) == 0 {
		return errors.New("it is empty, so the key could use no policy; leave the flag out to allow all")
	}
	references := make([]keys.Reference, len(c.Policies))
	for i, name := range c.Policies {
		c.Policies[i] = strings.TrimSpace(name)
		if !config.IsName(c.Policies[i]) {
			return fmt.Errorf("%q can't be the name of a policy; put commas between whole names, or leave the flag out to allow all", keys.Mask(name))
		}
		references[i] = keys.Reference{Kind: keys.PolicyName, Name: c.Policies[i]}
	}
	policies, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	if err = policies.CheckReferences(references).Err(); err != nil && c.Config == "" {
		fmt.Fprintln(os.Stderr, "--policies names a policy that cupo does not ship. Add --config to have the names checked against yours.")
		return nil
	}
	return err
}

func printSecret(secret string) error {
	if _, err := fmt.Println(secret); err != nil {
		return fmt.Errorf("the key was saved, but its secret could not be printed; get another with cupo keys rotate: %w", err)
	}
	return nil
}

type keysRotateCmd struct {
	keyArgument
	Overlap string `required:"" env:"-" placeholder:"24h" help:"How long the old secret still works; 0 ends it now."`
}

func (c *keysRotateCmd) Run() error {
	overlap, err := keys.ParseOverlap(c.Overlap)
	if err != nil {
		return fmt.Errorf("--overlap: %w", err)
	}
	secret := keys.NewSecret()
	until, err := edit.Rotate(c.Keys, string(c.ID), keys.DigestOf(secret), overlap)
	if err != nil {
		return err
	}
	if overlap > 0 {
		fmt.Fprintf(os.Stderr, "The old secret works until %s.\n", until.UTC().Format(time.RFC3339))
	}
	return printSecret(secret)
}

// A backendKeyArgument is a key that may be the lookup backend's, with no entry yet.
type backendKeyArgument struct {
	keyArgument
	Config   string `placeholder:"FILE" help:"The server's cupo.yaml, if it has one."`
	LookedUp bool   `env:"-" help:"Add an entry for a key that only the lookup backend knows. A --config with a lookup implies it."`
}

// apply makes a change, and takes an id with no entry for a typo unless there
// is a backend. It reads cupo.yaml only to learn that, so that a broken one
// does not prevent a revocation.
func (a *backendKeyArgument) apply(change func(lookedUp bool) error) error {
	err := change(a.LookedUp)
	if !errors.Is(err, edit.ErrNoSuchKey) {
		return err
	}
	if policies, loadErr := config.Load(a.Config); loadErr != nil || policies.Lookup == nil {
		return fmt.Errorf("%w; see cupo keys list, or add --looked-up if the lookup backend has it", err)
	}
	fmt.Fprintf(os.Stderr, "%q is not in %s, so it is taken for the id of a looked-up key.\n", keys.Mask(string(a.ID)), a.Keys)
	return change(true)
}

type keysRevokeCmd struct{ backendKeyArgument }

func (c *keysRevokeCmd) Run() error {
	return c.apply(func(lookedUp bool) error { return edit.Revoke(c.Keys, string(c.ID), lookedUp) })
}
