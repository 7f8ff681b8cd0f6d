package replica

import (
	"fmt"
	"log/slog"

	"github.com/cupo-ratelimit/cupo/extauthz/admin"
	"github.com/cupo-ratelimit/cupo/extauthz/flags"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/address"
)

// Validate returns the error for which [New] or [Replica.ServeAdmin] would refuse
// these flags and their files. It opens no port, and changes no counter,
// so it is safe beside a replica that is serving. memcached need not be there.
func Validate(c Config) error {
	if err := address.Check(c.Admin); err != nil {
		return fmt.Errorf("--admin %s: %w", c.Admin, err)
	}
	if _, err := admin.ReadToken(c.AdminTokenFile); err != nil {
		return err
	}
	pool, err := c.Store.open(&c.Given, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	if pool != nil {
		pool.Close()
	}
	// The files are loaded by a replica that has no store of any kind, and so nothing to say of it.
	state := c.Store.State
	c.Store = StoreFlags{Memcached: []string{"none"}}
	c.Given, c.LogLevel = flags.Sources{}, "warn"
	r, err := New(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := (&stateFile{path: state, limiter: r.limiter}).restore(); err != nil {
		return fmt.Errorf("--state %s: %w", state, err)
	}
	return nil
}
