package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/cupo-ratelimit/cupo/extauthz/admin"
)

type topCmd struct {
	Count int  `short:"n" env:"-" default:"20" help:"How many keys to list."`
	Once  bool `env:"-" help:"Print once, even on a terminal."`
	JSON  bool `env:"-" help:"Print JSON, once."`
	adminClientFlags
}

func (topCmd) Help() string {
	return "Requests are those that this one replica saw in the last minute. Quotas are shared by all replicas.\n" +
		"On a terminal the list is redrawn until Ctrl-C."
}

func (c topCmd) Run() error {
	client, err := c.client()
	if err != nil {
		return err
	}
	live := !c.Once && term.IsTerminal(int(os.Stdout.Fd()))
	for {
		top, err := client.Top(context.Background(), c.Count)
		switch {
		case err != nil:
			return err
		case c.JSON:
			return json.NewEncoder(os.Stdout).Encode(top)
		case !live:
			_, err := fmt.Print(formatTop(top))
			return err
		}
		const clearScreen = "\x1b[H\x1b[J"
		if _, err := fmt.Print(clearScreen + formatTop(top)); err != nil {
			return err
		}
		time.Sleep(2 * time.Second)
	}
}

func formatTop(top admin.Top) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Traffic of one replica (%s) in the last %d s. Quotas are over all replicas.\n", printable(top.Replica), top.Seconds)
	if len(top.Keys) == 0 {
		return out.String() + "No requests with a known key.\n"
	}
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tACCOUNT\tREQUESTS\tREFUSED\tFULLEST QUOTA")
	for _, k := range top.Keys {
		quota := "-"
		if q := k.Quota; q != nil {
			quota = fmt.Sprintf("%d/%d %s.%s", q.Used, q.Limit, q.Policy, printable(q.Name))
		}
		if k.Shadowed > 0 {
			quota += fmt.Sprintf(" (%d refused in shadow)", k.Shadowed)
		}
		if k.Blocked {
			quota += " (blocked)"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", printable(k.Key), printable(cmp.Or(k.Account, "-")), k.Requests, k.Refused, quota)
	}
	table.Flush()
	return out.String()
}
