// Package envoytest starts a real Envoy on the shipped configuration, for the
// examples, the tests and the benchmarks. cupo itself never imports it.
package envoytest

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy"
)

// Places in envoy.Config, for an Edit.
const (
	Listener = "static_resources/listeners/public"
	Manager  = Listener + "/filter_chains/0/filters/http/typed_config"
	Host     = Manager + "/route_config/virtual_hosts/api"
	Routes   = Host + "/routes"
	Filters  = Manager + "/http_filters" // cors, cupo, router
	ExtAuthz = Filters + "/cupo/typed_config"
	// ModuleFlags is in envoy.ModuleConfig, which has no ExtAuthz and no cupo cluster.
	ModuleFlags = Filters + "/cupo/typed_config/filter_config/value"
	Clusters    = "static_resources/clusters" // upstream, cupo
)

// Options are what differs from envoy.Config. Whatever is left zero stays as shipped.
type Options struct {
	Listen   string   // HOST:PORT; Start picks a free one by default
	Admin    string   // likewise; envoy.Config itself has no admin port
	Cupo     []string // HOST:PORT of each replica
	Upstream string   // HOST:PORT
	// Module, if set, takes the place of Cupo: Envoy runs on envoy.ModuleConfig.
	Module *Module
	// Routes go ahead of the shipped ones.
	Routes []Route
	// Timeout is how long Envoy waits for cupo. Tests on a busy machine need more than is shipped.
	Timeout     time.Duration
	NoAccessLog bool
	// Edits are applied last, in order.
	Edits []Edit

	// Workers is Envoy's --concurrency, by default one for each core.
	Workers int
	// Flags are added to Envoy's command line.
	Flags []string
	Env   []string // NAME=value
}

// A Module is cupo inside Envoy.
type Module struct {
	Library string   // the path of libcupo.so
	Flags   []string // those of its filter_config
}

// A Route sends a path, and all below it, to the upstream under a policy.
type Route struct {
	Prefix string // such as /v1, with no slash at the end; or / for everything
	Policy string
}

// Render returns envoy.Config with the options applied.
func Render(o Options) ([]byte, error) {
	var edits []Edit
	if o.Listen != "" {
		edits = append(edits, setAddress(Listener+"/address", o.Listen))
	}
	if o.Admin != "" {
		edits = append(edits, Set("admin", "{}"), setAddress("admin/address", o.Admin))
	}
	if o.Upstream != "" {
		edits = append(edits, SetEndpoints("upstream", o.Upstream))
	}
	if len(o.Cupo) > 0 {
		edits = append(edits, SetEndpoints("cupo", o.Cupo...))
	}
	for _, route := range o.Routes {
		edits = append(edits, InsertBefore(Routes+"/health", route.yaml(o.Module != nil)))
	}
	config := envoy.Config
	if o.Module != nil {
		config, edits = envoy.ModuleConfig, append(edits, o.Module.setFlags(o.Timeout))
	} else if o.Timeout != 0 {
		edits = append(edits, Set(ExtAuthz+"/grpc_service/timeout", fmt.Sprintf("%.3fs", o.Timeout.Seconds())))
	}
	if o.NoAccessLog {
		edits = append(edits, Remove(Manager+"/access_log"))
	}
	return apply(config, append(edits, o.Edits...))
}

func (m *Module) setFlags(timeout time.Duration) Edit {
	var words []string
	for _, flag := range m.Flags {
		words = append(words, "'"+strings.ReplaceAll(flag, "'", `'\''`)+"'")
	}
	if timeout != 0 {
		words = append(words, "--timeout", timeout.String())
	}
	return Set(ModuleFlags, strconv.Quote(strings.Join(words, " ")))
}

// How a route names its policy, for each way in.
const (
	extAuthzPolicy = `{
  "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute,
  check_settings: {context_extensions: {policy: %q}}}`
	modulePolicy = `{
  "@type": type.googleapis.com/envoy.extensions.filters.http.dynamic_modules.v3.DynamicModuleFilterPerRoute,
  dynamic_module_config: {name: cupo, do_not_close: true}, filter_name: cupo,
  filter_config: {"@type": type.googleapis.com/google.protobuf.StringValue, value: %q}}`
)

// PolicyChoice is what a route has under typed_per_filter_config/cupo to name its policy.
func PolicyChoice(policy string, module bool) string {
	if module {
		return fmt.Sprintf(modulePolicy, policy)
	}
	return fmt.Sprintf(extAuthzPolicy, policy)
}

func (r Route) yaml(module bool) string {
	match := "path_separated_prefix"
	if r.Prefix == "/" {
		match = "prefix"
	}
	return fmt.Sprintf(`
match: {%s: %q, case_sensitive: false}
route: {cluster: upstream, timeout: 0s}
typed_per_filter_config: {cupo: %s}
`, match, r.Prefix, PolicyChoice(r.Policy, module))
}

// SetEndpoints points a cluster at these HOST:PORT addresses.
func SetEndpoints(cluster string, addrs ...string) Edit {
	endpoints := make([]string, len(addrs))
	for i, addr := range addrs {
		socket, err := socketAddress(addr)
		if err != nil {
			return Edit{path: cluster, err: err}
		}
		endpoints[i] = "{endpoint: {address: " + socket + "}}"
	}
	return Set(Clusters+"/"+cluster+"/load_assignment/endpoints/0/lb_endpoints", "["+strings.Join(endpoints, ", ")+"]")
}

func setAddress(path, addr string) Edit {
	socket, err := socketAddress(addr)
	if err != nil {
		return Edit{path: path, err: err}
	}
	return Set(path, socket)
}

func socketAddress(addr string) (string, error) {
	host, port, err := net.SplitHostPort(addr)
	return fmt.Sprintf("{socket_address: {address: %q, port_value: %s}}", host, port), err
}
