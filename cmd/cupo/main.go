// Command cupo checks API keys and enforces rate limits for Envoy.
package main

import (
	"os"
	_ "time/tzdata" // calendar windows need zones, and a bare container has none

	"github.com/alecthomas/kong"

	"github.com/cupo-ratelimit/cupo/extauthz/flags"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// cli lists the subcommands. Each has a file of its own, and a Run method.
type cli struct {
	Serve   serveCmd   `cmd:"" help:"Answer Envoy: check keys and enforce limits."`
	Keys    keysCmd    `cmd:"" help:"Add, change and list API keys."`
	Usage   usageCmd   `cmd:"" help:"Show what a key or an account has used."`
	Top     topCmd     `cmd:"" help:"List the keys that send most to one replica."`
	Reset   resetCmd   `cmd:"" help:"Give a key or an account its full quota again."`
	Block   blockCmd   `cmd:"" help:"Refuse a key on every replica, as a stopgap."`
	Unblock unblockCmd `cmd:"" help:"Lift a block."`
	Init    initCmd    `cmd:"" help:"Write a first cupo.yaml, keys.yaml and envoy.yaml, and say what to run."`
	Check   checkCmd   `cmd:"" help:"Find every fault in cupo.yaml and the keys."`
	Schema  schemaCmd  `cmd:"" help:"Print the JSON Schema of cupo.yaml or keys.yaml."`
	Version versionCmd `cmd:"" help:"Print the version."`
}

const description = `API keys and exact rate limits for Envoy, counted in memcached.

Examples:

    cupo init
    cupo serve --memcached none --state cupo.state --config cupo.yaml --keys keys.yaml
    cupo keys add acme-prod --account acme --keys keys.yaml
    cupo top

A flag is also read from the variable shown beside it, such as CUPO_KEYS.`

func main() {
	parser := kong.Must(new(cli),
		kong.Name("cupo"),
		kong.Description(description),
		kong.DefaultEnvars("CUPO"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		// Every failure exits 1, where kong would use 80 for a mistake on the command line.
		kong.Exit(func(code int) { os.Exit(min(code, 1)) }),
	)
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		parser.Fatalf("%s", keys.Mask(err.Error())) // it may quote a secret that was typed as an argument
	}
	parser.FatalIfErrorf(flags.Run(command))
}
