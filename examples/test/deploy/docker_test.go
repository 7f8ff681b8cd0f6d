package deploy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

func TestTheDockerfileParsesAndItsBuildStepsMakeAStaticBinaryAndTheModule(t *testing.T) {
	parsed, err := parser.Parse(strings.NewReader(testkit.ReadFile(t, shipped+"Dockerfile")))
	testkit.Must(t, err)
	stages, _, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{
		Warn: func(rule, _, _, message string, _ []parser.Range) { t.Errorf("%s: %s", rule, message) },
	}))
	testkit.Must(t, err)
	goVersion := strings.TrimSpace(run(t, checkout, "go", "list", "-m", "-f", "{{.GoVersion}}"))
	builders := stages[:2]
	for _, stage := range builders {
		if tag, _, _ := strings.Cut(strings.TrimPrefix(stage.BaseName, "golang:"), "-"); !strings.HasPrefix(goVersion+".", tag+".") {
			t.Errorf("the builder is %s, but go.mod asks for Go %s", stage.BaseName, goVersion)
		}
	}

	patterns, err := ignorefile.ReadAll(strings.NewReader(testkit.ReadFile(t, shipped+"Dockerfile.dockerignore")))
	testkit.Must(t, err)
	context := copySource(t, func(path string) bool {
		ignored, err := patternmatcher.MatchesOrParentMatches(path, patterns)
		testkit.Must(t, err)
		return !ignored
	})
	for _, command := range slices.Concat(builders[0].Commands, builders[1].Commands) {
		if step, ok := command.(*instructions.RunCommand); ok {
			run(t, context, "env", "VERSION="+version, "sh", "-c", step.CmdLine[0])
		}
	}
	wantRelease(t, filepath.Join(context, "cupo"))
	wantModule(t, context)
}

func loadCompose(t *testing.T) *types.Project {
	t.Helper()
	options, err := cli.NewProjectOptions([]string{shipped + "compose/compose.yaml"},
		cli.WithEnv([]string{"RUN_AS=1000:1000"}), cli.WithProfiles([]string{"cli"}))
	testkit.Must(t, err)
	project, err := options.LoadProject(t.Context())
	testkit.Must(t, err)
	return project
}

func TestComposeRunsCupoOnTheFilesThatInitWrites(t *testing.T) {
	project := loadCompose(t)
	service := project.Services["cupo"]
	testkit.ReadFile(t, filepath.Join(service.Build.Context, service.Build.Dockerfile))
	for _, name := range []string{"cupo", "cli"} {
		if s := project.Services[name]; s.Volumes[0].Target != s.WorkingDir || s.Volumes[0].Source != service.Volumes[0].Source {
			t.Errorf("%s works in %s, but mounts %v", name, s.WorkingDir, s.Volumes)
		}
	}
	if !slices.Contains(service.Command, "--memcached=memcached:11211") || !reaches(project, "cupo", "memcached") {
		t.Error("cupo does not reach memcached")
	}
	for _, other := range []string{"api", "envoy"} {
		if reaches(project, other, "memcached") {
			t.Errorf("%s reaches memcached", other)
		}
	}

	box := sandbox{root: t.TempDir(), workDir: service.WorkingDir, args: service.Command}
	secret := box.init(t, service.WorkingDir)
	wantKeysChecked(t, box.serve(t).behindEnvoy(t), secret)
	tool.MemcachedFor(t, project.Services["memcached"].Command[1:]...) // fails on a flag that memcached lacks
}

func TestComposeGivesEnvoyAValidFileThatNamesItsServices(t *testing.T) {
	project := loadCompose(t)
	dir := t.TempDir()
	run(t, dir, cupo, "init")

	// This envoy keeps its last argument, and has the real one validate rather than serve.
	realEnvoy, err := envoytest.Find()
	testkit.Must(t, err)
	script := fmt.Sprintf("#!/bin/sh\nfor last; do :; done\nprintf %%s \"$last\" > given.yaml\nexec %q --mode validate \"$@\"\n", realEnvoy)
	testkit.WriteFile(t, filepath.Join(dir, "envoy"), script)
	testkit.Must(t, os.Chmod(filepath.Join(dir, "envoy"), 0o700))
	run(t, dir, "env", append([]string{"PATH=" + dir + ":" + os.Getenv("PATH")}, project.Services["envoy"].Entrypoint...)...)

	var got []string
	for _, m := range regexp.MustCompile(`address: ([\w.]+), port_value: (\d+)`).FindAllStringSubmatch(testkit.ReadFile(t, filepath.Join(dir, "given.yaml")), -1) {
		got = append(got, m[1]+":"+m[2])
	}
	if want := []string{"0.0.0.0:10000", "api:8080", "cupo:9191"}; !slices.Equal(got, want) {
		t.Errorf("Envoy's addresses are %q, want %q", got, want)
	}
	if !reaches(project, "envoy", "api") || !reaches(project, "envoy", "cupo") {
		t.Error("Envoy shares no network with api, or none with cupo")
	}
}

func reaches(project *types.Project, from, to string) bool {
	for network := range project.Services[from].Networks {
		if _, shared := project.Services[to].Networks[network]; shared {
			return true
		}
	}
	return false
}
