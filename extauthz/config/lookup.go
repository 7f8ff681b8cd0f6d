package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/secretfile"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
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
	if e.URL.Given() {
		c.checkLookupURL(e, config)
	}
	if path := e.TokenFile.Value; e.TokenFile.Given() {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(e.TokenFile.File), path)
		}
		token, err := secretfile.ReadToken(path)
		if err != nil {
			problem := err.Error()
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) {
				// The token itself may have been written in place of its file's name.
				problem = strings.Replace(problem, path, maskFileName(e.TokenFile.Value), 1)
			}
			c.errs.Add(e.TokenFile.Position, "token_file: "+problem, "name a file, relative to this one, that holds just the token")
		} else if tokenWithPrefix.MatchString(token) {
			c.config.Warnings.Add(e.TokenFile.Position, "token_file: the file holds more than the token, and all of it is sent after \"Bearer\"", "leave just the token in it")
		}
		config.Token, c.config.TokenFile = token, path
	}
	return config
}

// maskFileName is stricter with a name that has no folder or extension.
func maskFileName(name string) string {
	if strings.ContainsAny(name, "/.") {
		return yamlfile.Mask(name)
	}
	return yamlfile.MaskValue(name)
}

var (
	// placeholder is how other tools mark a value to fill in: {key}, $key, <key>, /:key or *.
	placeholder     = regexp.MustCompile(`[{}<>*]|[/=]\$[A-Za-z_(]|/:[A-Za-z]|=%[sv](&|$)`)
	tokenWithPrefix = regexp.MustCompile(`^((?i:bearer|basic|authorization:) |(export )?[A-Z_]*TOKEN=[^=])`)
)

// checkLookupURL never repeats the URL, which may hold a password.
func (c *compiler) checkLookupURL(e *lookupEntry, config *lookup.Config) {
	at, warnings := e.URL.Position, &c.config.Warnings
	u, err := url.Parse(config.URL)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		c.errs.Add(at, "the lookup url is not an http or https URL", "write it like http://127.0.0.1:8081/keys")
		return
	}
	if placeholder.MatchString("/" + u.Host + u.Path + "?" + u.RawQuery) {
		warnings.Add(at, "the lookup url is used as written: nothing is filled in for a placeholder or a variable", "write a fixed URL; the key's hash is in the body of the POST")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		warnings.Add(at, "the lookup url's port is not between 1 and 65535", "correct it")
	}
	if u.Host == "unix:" || strings.Contains(u.Host, ",") {
		warnings.Add(at, "the lookup url can name only one host, and no unix socket", "write it like http://127.0.0.1:8081/keys")
	}
	if u.Fragment != "" {
		warnings.Add(at, "what follows # in the lookup url is never sent", "remove it, or write the # as %23")
	}
	if u.User != nil && e.TokenFile.Given() {
		warnings.Add(at, "the lookup url's user and password are not sent, as token_file takes the Authorization header", "keep one of the two")
	}
	address, _ := netip.ParseAddr(u.Hostname())
	if config.Send == lookup.SendSecret && u.Scheme == "http" && !address.IsLoopback() && u.Hostname() != "localhost" {
		c.config.Notes.Add(at, "with send: secret, clients' keys cross the network unencrypted", "use https, unless the network encrypts them")
	}
}

func (c *compiler) duration(field string, given yamlfile.At[time.Duration], byDefault, least, most time.Duration) time.Duration {
	if !given.Given() {
		return byDefault
	}
	if given.Value < least || given.Value > most {
		c.errs.Add(given.Position, fmt.Sprintf("%s is not between %v and %v", field, least, most), fmt.Sprintf("correct it, or leave it out for %v", byDefault))
	}
	return given.Value
}
