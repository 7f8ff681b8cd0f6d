// Client is a well-behaved caller of a rate-limited API. Copy client.go and
// pacer.go into your own program; this file only lets you watch them work.
//
//	API_KEY=… go run ./client -n 70 http://127.0.0.1:10000/
//	API_KEY=… go run ./client -import rows.jsonl http://127.0.0.1:10000/orders
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

func main() {
	reads := flag.Int("n", 1, "how many times to GET the URL")
	rows := flag.String("import", "", "POST each line of this `file` as JSON instead")
	flag.Parse()
	if err := run(context.Background(), flag.Args(), *reads, *rows); err != nil {
		fmt.Fprintln(os.Stderr, "client:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, reads int, rowsFile string) error {
	key := os.Getenv("API_KEY")
	if key == "" || len(args) != 1 {
		return errors.New("usage: API_KEY=SECRET client [-n COUNT | -import FILE] URL")
	}
	client, url := New(Options{Key: key}), args[0]
	if rowsFile != "" {
		return importRows(ctx, client, url, rowsFile)
	}
	for range reads {
		if err := call(ctx, client, http.MethodGet, url, nil); err != nil {
			return err
		}
	}
	return nil
}

func importRows(ctx context.Context, client *Client, url, file string) error {
	rows, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	line := 0
	for row := range bytes.Lines(bytes.TrimPrefix(rows, []byte("\ufeff"))) {
		line++
		if row = bytes.TrimSpace(row); len(row) == 0 {
			continue
		}
		if err := call(ctx, client, http.MethodPost, url, row); err != nil {
			return fmt.Errorf("%s:%d: %w", file, line, err)
		}
	}
	return nil
}

// call makes one request, and prints a line about its reply.
func call(ctx context.Context, client *Client, method, url string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	reply, err := client.Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	fmt.Printf("%s %s %d remaining=%s reset=%s\n", time.Now().Format(time.TimeOnly), method, reply.StatusCode,
		reply.Header.Get("RateLimit-Remaining"), reply.Header.Get("RateLimit-Reset"))
	if reply.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s %s: %s", method, url, reply.Status)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}
