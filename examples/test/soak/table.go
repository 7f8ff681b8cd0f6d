package main

import (
	"fmt"
	"os"
	"text/tabwriter"
	"time"
)

// A table prints in columns when it is flushed.
type table struct{ *tabwriter.Writer }

// newTable takes its headings, like each row, with tabs between them.
func newTable(title, headings string) table {
	fmt.Printf("\n%s\n\n", title)
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	t.row("%s", headings)
	return t
}

func (t table) row(format string, cells ...any) { fmt.Fprintf(t, format+"\n", cells...) }

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
