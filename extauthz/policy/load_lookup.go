package policy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

func (c *compiler) lookup(e *lookupEntry) *lookup.Config {
	const year = 366 * 24 * time.Hour
	config := &lookup.Config{
		URL:     strings.TrimSpace(e.URL.Value),
		Send:    cmp.Or(e.Send, lookup.Defaults.Send),
		TTL:     c.duration("ttl", e.TTL, lookup.Defaults.TTL, 0, year),
		Stale:   c.duration("stale", e.Stale, lookup.Defaults.Stale, 0, year),
		Timeout: c.duration("timeout", e.Timeout, lookup.Defaults.Timeout, time.Millisecond, time.Minute),
	}
	// The URL may hold a password, so the fault does not repeat it.
	if u, err := url.Parse(config.URL); e.URL.Given() && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		c.faults.Add(e.URL.Position, "the lookup url is not an http or https URL", "write it like http://127.0.0.1:8081/keys")
	}
	if path := e.TokenFile.Value; e.TokenFile.Given() {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(e.TokenFile.File), path)
		}
		token, err := readToken(path)
		if err != nil {
			c.faults.Add(e.TokenFile.Position, "token_file: "+err.Error(), "name a file, relative to this one, that holds just the token")
		}
		config.Token, c.set.TokenFile = token, path
	}
	return config
}

func (c *compiler) duration(field string, given yamlfile.At[time.Duration], byDefault, least, most time.Duration) time.Duration {
	if !given.Given() {
		return byDefault
	}
	if given.Value < least || given.Value > most {
		c.faults.Add(given.Position, fmt.Sprintf("%s is not between %v and %v", field, least, most), fmt.Sprintf("correct it, or leave it out for %v", byDefault))
	}
	return given.Value
}

var tokenSyntax = regexp.MustCompile(`^[ -~]+$`)

func readToken(path string) (string, error) {
	const longest = 8 << 10
	file, err := os.Open(path) //nolint:gosec // the operator names it
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(file, longest+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if len(data) > longest || !tokenSyntax.MatchString(token) {
		return "", fmt.Errorf("%s is not one line of ASCII, of at most %d bytes", path, longest)
	}
	return token, nil
}
