package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

type keysListCmd struct {
	keysFlag
	JSON bool `env:"-" help:"Print a JSON object on each line."`
}

type listedKey struct {
	ID       string   `json:"id"`
	Account  string   `json:"account,omitempty"`
	Plan     string   `json:"plan,omitempty"`
	State    string   `json:"state"`
	Expires  string   `json:"expires,omitempty"`
	Policies []string `json:"policies,omitzero"`
	Limits   []string `json:"limits,omitempty"`
}

func listed(key *keys.Key, now time.Time) listedKey {
	row := listedKey{ID: key.ID, Account: key.Account, Plan: key.Plan, State: keyState(key, now), Policies: key.Policies}
	if !key.Expires.IsZero() {
		row.Expires = keys.Timestamp{Time: key.Expires}.String()
	}
	for _, name := range slices.Sorted(maps.Keys(key.Limits)) {
		row.Limits = append(row.Limits, name+"="+key.Limits[name].String())
	}
	return row
}

func keyState(key *keys.Key, now time.Time) string {
	switch {
	case key.Revoked:
		return "revoked"
	case !key.Active(now):
		return "expired"
	case !key.HasSecret:
		return "looked-up"
	}
	return "active"
}

func (c *keysListCmd) Run() error {
	set, err := keys.Load(c.Keys)
	if err != nil {
		return err
	}
	out, now := bufio.NewWriter(os.Stdout), time.Now()
	if c.JSON {
		encoder := json.NewEncoder(out)
		for key := range set.All() {
			if err := encoder.Encode(listed(key, now)); err != nil {
				return err
			}
		}
		return out.Flush()
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tACCOUNT\tPLAN\tSTATE\tEXPIRES\tPOLICIES\tLIMITS")
	for key := range set.All() {
		row := listed(key, now)
		policies := "all"
		if row.Policies != nil {
			policies = cmp.Or(strings.Join(row.Policies, ","), "none")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", row.ID, cmp.Or(row.Account, "-"), cmp.Or(row.Plan, "-"),
			row.State, cmp.Or(row.Expires, "-"), policies, cmp.Or(strings.Join(row.Limits, " "), "-"))
	}
	return errors.Join(table.Flush(), out.Flush())
}

type keysFindCmd struct{ keysFlag }

func (c *keysFindCmd) Run() error {
	set, err := keys.Load(c.Keys)
	if err != nil {
		return err
	}
	typed, err := readSecret()
	if err != nil {
		return err
	}
	secret := strings.TrimSpace(string(typed))
	if secret == "" {
		return errors.New("give the secret on stdin")
	}
	key, until := set.Find(keys.DigestOf(secret))
	if key == nil {
		return fmt.Errorf("no key in %s has that secret; revoking a key removes its hash", c.Keys)
	}
	if state := keyState(key, time.Now()); state != "active" {
		fmt.Fprintf(os.Stderr, "This key is %s.\n", state)
	} else if !until.IsZero() {
		fmt.Fprintf(os.Stderr, "This secret was rotated out, with an overlap until %s.\n", until.UTC().Format(time.RFC3339))
	}
	_, err = fmt.Println(key.ID)
	return err
}

// readSecret takes no argument, as a shell's history and ps would show it.
func readSecret() ([]byte, error) {
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		fmt.Fprint(os.Stderr, "Secret: ")
		defer fmt.Fprintln(os.Stderr)
		return term.ReadPassword(stdin)
	}
	return io.ReadAll(io.LimitReader(transform.NewReader(os.Stdin, unicode.BOMOverride(transform.Nop)), 1<<20))
}
