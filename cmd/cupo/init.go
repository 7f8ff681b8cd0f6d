package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cupo-ratelimit/cupo/envoy"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

type initCmd struct {
	Dir    string `arg:"" optional:"" default:"." help:"The folder to write in, made if need be."`
	Module bool   `env:"-" help:"Write an envoy.yaml that runs cupo inside Envoy, as a dynamic module."`
}

func (*initCmd) Help() string {
	return `If any of the three files is there already, it writes none.

Examples:

    cupo init my-gateway
    cupo init --module`
}

//go:embed init.yaml
var starterConfig []byte

// The first curl waits for both servers. The third uses up the limit in init.yaml.
const nextSteps = `Wrote cupo.yaml, keys.yaml and envoy.yaml. Your first key, which is not shown again:

%[1]s

%[2]s
Then get a 200, a 401 and, after 60 requests in a minute, a 429:

    curl -si --retry 20 --retry-connrefused --retry-delay 1 -H 'X-API-Key: %[1]s' http://127.0.0.1:10000/ping
    curl -si -w '\n' http://127.0.0.1:10000/ping
    curl -s -H 'X-API-Key: %[1]s' 'http://127.0.0.1:10000/ping?[1-60]' > /dev/null
    curl -si -w '\n' -H 'X-API-Key: %[1]s' http://127.0.0.1:10000/ping

Envoy answers /ping itself. To put your API behind it, see the lines marked EDIT in envoy.yaml.
`

const (
	startEnvoy = "envoy -c envoy.yaml --disable-hot-restart --log-level error > access.log &"
	startBoth  = `Start cupo and Envoy:

%s    cupo serve --memcached none --state cupo.state --config cupo.yaml --keys keys.yaml &
    ` + startEnvoy + "\n"
)

// startModule says how to start an Envoy that finds libcupo.so. Envoy looks in the
// folder that a variable names, or without one in its working folder.
func startModule(enter string) string {
	const variable = "ENVOY_DYNAMIC_MODULES_SEARCH_PATH"
	self, _ := os.Executable() // without it, the library is not found
	for _, dir := range []string{os.Getenv(variable), filepath.Dir(self), filepath.Join(self, "../../lib")} {
		if _, err := os.Stat(filepath.Join(dir, "libcupo.so")); err == nil && filepath.IsAbs(dir) {
			return fmt.Sprintf("Start Envoy, with cupo inside it:\n\n%s    env %s=%s %s\n", enter, variable, shellWord(dir), startEnvoy)
		}
	}
	return "Copy libcupo.so, from `make module` or a release archive, to the folder of envoy.yaml. Then start Envoy:\n\n" + enter + "    " + startEnvoy + "\n"
}

func (c *initCmd) Run() error {
	if extension := filepath.Ext(c.Dir); c.Dir == "" || extension == ".yaml" || extension == ".yml" {
		return fmt.Errorf("%q is not a folder's name; name the folder for cupo.yaml, keys.yaml and envoy.yaml, or nothing for this one", c.Dir)
	}
	envoyConfig := envoy.Config
	if c.Module {
		envoyConfig = envoy.ModuleConfig
	}
	starterKeys, secret := keys.Starter("first")
	err := createAll(c.Dir, []newFile{
		{"cupo.yaml", starterConfig, 0o644},
		{"keys.yaml", starterKeys, keys.FileMode},
		{"envoy.yaml", envoyConfig, 0o644},
	})
	if err != nil {
		return err
	}
	var enter string
	if dir := filepath.Clean(c.Dir); dir != "." {
		enter = "    cd " + shellWord(dir) + "\n"
	}
	start := fmt.Sprintf(startBoth, enter)
	if c.Module {
		start = startModule(enter)
	}
	_, err = fmt.Printf(nextSteps, secret, start)
	return err
}

type newFile struct {
	name string
	text []byte
	mode fs.FileMode
}

// createAll makes all of the files or none, as they only work together.
func createAll(dir string, files []newFile) error {
	if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // Envoy may run as another user
		return err
	}
	for i, file := range files {
		if err := file.create(dir); err != nil {
			for _, made := range files[:i] {
				err = errors.Join(err, os.Remove(filepath.Join(dir, made.name)))
			}
			return err
		}
	}
	return nil
}

func (f newFile) create(dir string) error {
	path := filepath.Join(dir, f.name)
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists, so nothing was written; move it away, or name another folder", path)
	}
	if err != nil {
		return err
	}
	_, err = out.Write(f.text)
	if err = errors.Join(err, out.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[\w./][\w./-]*$`)

func shellWord(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
