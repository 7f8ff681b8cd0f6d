// Package flags finds the flags and CUPO_* variables that kong accepts, but that
// would not do what they look like.
package flags

import (
	"fmt"
	"iter"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

const variablePrefix = "CUPO_"

// Sources says where a command's flags got their values. The zero Sources has no flags.
type Sources struct {
	flags []*kong.Flag
	typed map[string]int // how often each flag is on the command line
	// unknown lists the variables that no command reads, less Kubernetes' own.
	unknown []string
}

func sourcesOf(command *kong.Context) *Sources {
	s := &Sources{flags: command.Flags(), typed: map[string]int{}}
	for _, step := range command.Path {
		if step.Flag != nil {
			s.typed[step.Flag.Name]++
		}
	}
	// One environment may serve several commands, so another command's variable is no mistake.
	var known []string
	for _, leaf := range command.Model.Leaves(false) {
		for _, flag := range slices.Concat(leaf.AllFlags(false)...) {
			known = append(known, flag.Envs...)
		}
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, variablePrefix) && value != "" && !slices.Contains(known, name) && !isServiceLink(name, value) {
			s.unknown = append(s.unknown, name)
		}
	}
	slices.Sort(s.unknown)
	return s
}

var serviceLinkName = regexp.MustCompile(`_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP|SCTP)(_|$)`)

// isServiceLink reports whether Kubernetes set a variable, to describe a Service
// whose name starts with cupo. One such is CUPO_PORT=tcp://10.0.0.1:9191.
func isServiceLink(name, value string) bool {
	return serviceLinkName.MatchString(name) || strings.HasSuffix(name, "_PORT") && strings.Contains(value, "://")
}

func variableOf(flag *kong.Flag) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// hasVariable reports whether a flag is read from a variable, and that variable is set.
func hasVariable(flag *kong.Flag) bool {
	return len(flag.Envs) > 0 && os.Getenv(variableOf(flag)) != ""
}

func (s *Sources) isGiven(flag *kong.Flag) bool {
	return s.typed[flag.Name] > 0 || hasVariable(flag)
}

// WithPrefix yields the name of each flag with this prefix that was given, and
// whether that was on the command line or only in a variable.
func (s *Sources) WithPrefix(prefix string) iter.Seq2[string, bool] {
	return func(yield func(name string, typed bool) bool) {
		for _, flag := range s.flags {
			if strings.HasPrefix(flag.Name, prefix) && s.isGiven(flag) && !yield(flag.Name, s.typed[flag.Name] > 0) {
				return
			}
		}
	}
}

// check refuses a setting that would otherwise be dropped in silence.
func (s *Sources) check() error {
	for _, flag := range s.flags {
		// A flag is tagged "single" where two of it would look like a list.
		if s.typed[flag.Name] > 1 && flag.Tag.Has("single") {
			return fmt.Errorf("--%s is given more than once, and only the last would count; %s", flag.Name, flag.Tag.Get("single"))
		}
		// An empty flag is how to cancel its variable. Otherwise it comes from a shell variable that was never set.
		if text, isText := flag.Target.Interface().(string); isText && text == "" && s.typed[flag.Name] > 0 && !hasVariable(flag) {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	}
	for _, name := range s.unknown {
		// If every flag that it resembles is given, it is taken for another program's
		// variable, such as a CUPO_KEY for curl.
		similar := s.flagsLike(name)
		if slices.ContainsFunc(similar, func(flag *kong.Flag) bool { return !s.isGiven(flag) }) {
			return fmt.Errorf("cupo does not read %s, so it would have no effect; %s", name, suggestSetting(name, similar))
		}
	}
	return nil
}

// usualSuffix is what people add to a setting's name, or leave off it, when they guess.
var usualSuffix = regexp.MustCompile(`-(file|path|addr|address|hosts?|port|servers|nodes)$`)

// flagsLike returns the flags that an unknown variable may have been meant for:
// those with its name, give or take a typo or a usual suffix.
func (s *Sources) flagsLike(variable string) (similar []*kong.Flag) {
	name := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(variable, variablePrefix)), "_", "-")
	name = usualSuffix.ReplaceAllString(name, "")
	if slices.Contains([]string{"port", "host", "grpc"}, name) {
		name = "listen"
	}
	for _, flag := range s.flags {
		_, isNear := yamlfile.Nearest(name, []string{usualSuffix.ReplaceAllString(flag.Name, "")})
		// A forgotten CUPO_ACCOUNT is ignored on purpose, as it would aim a reset at the wrong target.
		if isNear && flag.Name != "help" && flag.Name != "account" {
			similar = append(similar, flag)
		}
	}
	return similar
}

func suggestSetting(variable string, similar []*kong.Flag) string {
	names := make([]string, len(similar))
	for i, flag := range similar {
		if names[i] = "--" + flag.Name; len(flag.Envs) > 0 {
			names[i] = variableOf(flag)
		}
	}
	return yamlfile.Suggest(variable, names)
}

// IgnoredVariables lists the variables that are set, have no effect, and were not refused.
func (s *Sources) IgnoredVariables() []string {
	ignored := slices.Clone(s.unknown)
	for _, flag := range s.flags {
		if text, isText := flag.Target.Interface().(string); isText && hasVariable(flag) && text != os.Getenv(variableOf(flag)) {
			ignored = append(ignored, fmt.Sprintf("%s (--%s wins)", variableOf(flag), flag.Name))
		}
	}
	return ignored
}

// Run runs the chosen command, once its settings have passed their check.
func Run(command *kong.Context) error {
	given := sourcesOf(command)
	if err := given.check(); err != nil {
		return err
	}
	return command.Run(given)
}
