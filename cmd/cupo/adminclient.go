package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/cupo-ratelimit/cupo/extauthz/admin"
)

// adminClientFlags are shared by the commands that talk to a running replica.
type adminClientFlags struct {
	Admin          string `default:"127.0.0.1:9192" placeholder:"HOST:PORT" single:"run the command once for each replica" help:"The admin address of a replica (default: ${default})."`
	AdminTokenFile string `placeholder:"FILE" single:"there is one token" help:"A file that holds the replica's admin token."`
}

func (f adminClientFlags) client() (*admin.Client, error) {
	token, err := admin.ReadToken(f.AdminTokenFile)
	if err != nil {
		return nil, err
	}
	return admin.NewClient(f.Admin, token)
}

// targetArgs name a key or an account. No variable stands in for --account, as
// a forgotten one would aim a reset at the wrong target.
type targetArgs struct {
	Key     string `arg:"" optional:"" name:"key-id" help:"A key's id, not its secret."`
	Account string `env:"-" placeholder:"ID" single:"run the command once for each account" help:"An account's id."`
}

func (t targetArgs) Validate() error {
	if t.Key == "" && t.Account == "" {
		return errors.New("name a key's id, or an account with --account")
	}
	return nil
}

func (t targetArgs) String() string {
	if t.Key != "" {
		return "key " + printable(t.Key)
	}
	return "account " + printable(t.Account)
}

// unconfirmed is the whole report of a change to an id that may not exist.
func unconfirmed(action string, t targetArgs) error {
	_, err := fmt.Printf("UNCONFIRMED: this replica has not seen %s, and the lookup backend can't be asked by id.\n"+
		"The %s holds on every replica if the id is right, and does nothing if it is mistyped.\n"+
		"Check the id with `cupo top` on a replica that has its traffic.\n", t, action)
	return err
}

// printable keeps an id from moving the cursor or breaking a table.
func printable(id string) string {
	if strings.ContainsFunc(id, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(id)
	}
	return id
}
