package module

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/mattn/go-shellwords"

	"github.com/cupo-ratelimit/cupo/extauthz/flags"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/replica"
)

// settings are what a filter_config says: the flags of cupo serve, less those of its gRPC port.
type settings struct {
	Replica replica.Flags `embed:""`
	// Timeout takes the place of ext_authz's own.
	Timeout time.Duration `default:"1s"`

	given flags.Sources
}

// Run is called by [flags.Run], once the flags have passed its checks.
func (s *settings) Run(given *flags.Sources) error {
	if s.Timeout < time.Millisecond {
		return errors.New("--timeout must be at least 1ms, and can't be turned off; the default is 1s")
	}
	s.given = *given
	return nil
}

// serverOnly says why each flag of the gRPC port is refused.
var serverOnly = map[string]string{
	"--listen":        "Envoy calls it directly",
	"--drain":         "it stops when Envoy does",
	"--tls-cert":      "it has no gRPC port to secure",
	"--tls-key":       "it has no gRPC port to secure",
	"--tls-client-ca": "it has no gRPC port to secure",
}

// parseSettings splits text into words as a shell would, but expands nothing.
func parseSettings(text string) (*settings, error) {
	if strings.HasPrefix(text, "{") { // Envoy turns a Struct into JSON
		return nil, errors.New("filter_config must be a google.protobuf.StringValue, whose value is flags, as for cupo serve")
	}
	splitter := shellwords.NewParser()
	words, err := splitter.Parse(strings.ReplaceAll(text, "\\\n", "")) // the library keeps a line's continuation
	if err != nil || splitter.Position >= 0 {
		return nil, errors.New("the flags can't be split into words; close every quote, and put quotes around a value that holds a space or one of ;&|<>()`")
	}
	for _, word := range words {
		if name, _, _ := strings.Cut(word, "="); serverOnly[name] != "" {
			return nil, fmt.Errorf("the module takes no %s, as %s; leave it out", name, serverOnly[name])
		}
	}
	// As a command of its own, so that its variables count as known.
	var cli struct {
		Module settings `cmd:"" default:"withargs"`
	}
	// With --help, kong would end the process, which is Envoy.
	command, err := kong.Must(&cli, kong.DefaultEnvars("CUPO"), kong.NoDefaultHelp()).Parse(words)
	if err != nil {
		return nil, errors.New(keys.Mask(err.Error())) // it may quote a secret
	}
	return &cli.Module, flags.Run(command)
}
