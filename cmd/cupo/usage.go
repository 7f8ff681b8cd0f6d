package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/admin"
)

type usageCmd struct {
	targetArgs
	JSON bool `env:"-" help:"Print JSON."`
	adminClientFlags
}

func (usageCmd) Help() string {
	return `Reads the counters that all replicas share, and spends no quota.

Examples:

    cupo usage acme-prod
    cupo usage --account acme --json`
}

func (c usageCmd) Run() error {
	client, err := c.client()
	if err != nil {
		return err
	}
	usage, err := client.Usage(context.Background(), admin.Target(c.targetArgs))
	if err != nil {
		return err
	}
	if usage.Warning != "" {
		fmt.Fprintln(os.Stderr, "warning:", usage.Warning)
	}
	if c.JSON {
		return json.NewEncoder(os.Stdout).Encode(usage)
	}

	fmt.Print(c.targetArgs)
	if usage.Key != "" && usage.Account != "" {
		fmt.Print(", account ", printable(usage.Account))
	}
	if usage.Blocked {
		fmt.Print(", blocked ", blockEnd(usage.BlockedUntil))
	}
	if len(usage.Limits) == 0 {
		_, err := fmt.Println(": no limit counts it")
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nPOLICY\tNAME\tLIMIT\tUSED\tREMAINING\tRESET")
	for _, q := range usage.Limits {
		name, reset := printable(q.Name), "-"
		if q.Shadow {
			name += " (shadow)"
		}
		if q.Used > 0 {
			reset = (time.Duration(q.Reset) * time.Second).String()
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%s\n", q.Policy, name, q.Limit, q.Used, q.Remaining, reset)
	}
	return table.Flush()
}
