package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/cupo-ratelimit/cupo/extauthz/keys/edit"
)

type keysImportCmd struct {
	CSV string `arg:"" optional:"" default:"-" env:"-" help:"The file to read, instead of stdin."`
	keysFlag
	Hashed     bool         `env:"-" help:"The second column is the secret's SHA-256, in hex."`
	AllowShort bool         `env:"-" help:"Take secrets of under 16 characters, though they can be guessed."`
	Columns    edit.Columns `env:"-" placeholder:"id=NAME,secret=NAME" help:"The headings of an export's columns: id, secret or sha256, and perhaps account and expires. The rest are left out."`
}

func (c *keysImportCmd) Run() error {
	name, input := "stdin", os.Stdin
	if c.CSV != "-" {
		file, err := os.Open(c.CSV)
		if err != nil {
			return err
		}
		defer file.Close()
		name, input = c.CSV, file
	}
	all, err := edit.ReadCSV(name, input, edit.CSVOptions{Hashed: c.Hashed, AllowShort: c.AllowShort, Columns: c.Columns})
	added := 0
	if err == nil {
		added, err = edit.Add(c.Keys, all...)
	}
	if err != nil {
		return fmt.Errorf("nothing was imported:\n%w", err)
	}
	fmt.Fprintf(os.Stderr, "Keys imported: %d. Already there: %d.\n", added, len(all)-added)
	if !slices.ContainsFunc(all, func(key edit.NewKey) bool { return !key.LooksHashed }) {
		fmt.Fprintln(os.Stderr, "Every secret is 64 hex digits, and was taken as the secret itself. If they are hashes, remove these entries and import with --hashed.")
	}
	return nil
}
