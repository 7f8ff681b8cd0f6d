// Command lookup is a backend for cupo's `lookup`, with the keys in SQLite.
//
//	lookup issue ID ACCOUNT PLAN    adds a key, and prints its secret
//	lookup revoke ID
//	lookup serve                    answers cupo
package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	_ "embed"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	_ "modernc.org/sqlite"
)

var (
	database  = flag.String("db", "keys.db", "the SQLite `file`")
	address   = flag.String("listen", "127.0.0.1:8081", "the `address` to serve on")
	tokenFile = flag.String("token-file", "lookup.token", "the `file` with the token that cupo sends")
)

//go:embed schema.sql
var schema string

func main() {
	flag.Parse()
	if err := run(context.Background(), flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	db, err := open(ctx, *database)
	if err != nil {
		return err
	}
	defer db.Close()
	switch {
	case len(args) == 4 && args[0] == "issue":
		secret, err := issue(ctx, db, args[1], args[2], args[3])
		if err == nil {
			fmt.Println(secret)
		}
		return err
	case len(args) == 2 && args[0] == "revoke":
		return revoke(ctx, db, args[1])
	case len(args) == 1 && args[0] == "serve":
		return serve(db)
	}
	return errors.New("usage: lookup [flags] issue ID ACCOUNT PLAN | revoke ID | serve")
}

func open(ctx context.Context, path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, schema)
	return db, err
}

func issue(ctx context.Context, db *sql.DB, id, account, plan string) (secret string, err error) {
	secret = rand.Text()
	digest := sha256.Sum256([]byte(secret))
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = tx.Rollback() }() // nothing to undo after a commit
	if _, err := tx.ExecContext(ctx, `INSERT INTO accounts VALUES (?, ?) ON CONFLICT DO UPDATE SET plan = excluded.plan`, account, plan); err != nil {
		return "", err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO api_keys (id, account, sha256) VALUES (?, ?, ?)`, id, account, hex.EncodeToString(digest[:])); err != nil {
		return "", err
	}
	return secret, tx.Commit()
}

func revoke(ctx context.Context, db *sql.DB, id string) error {
	err := db.QueryRowContext(ctx, `UPDATE api_keys SET revoked = 1 WHERE id = ? RETURNING id`, id).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("no key has the id %q", id)
	}
	return err
}

func serve(db *sql.DB) error {
	text, err := os.ReadFile(*tokenFile)
	if err != nil {
		return err
	}
	token := strings.TrimSpace(string(text))
	if token == "" {
		return fmt.Errorf("%s is empty", *tokenFile)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /keys", backend(db, token))
	log.Printf("answering on http://%s/keys", *address)
	return (&http.Server{Addr: *address, Handler: mux, ReadTimeout: 5 * time.Second}).ListenAndServe()
}
