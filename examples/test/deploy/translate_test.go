package deploy_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// xdsDump is one part of what egctl prints: Envoy's own dump of one kind of resource.
type xdsDump struct {
	DynamicListeners []struct {
		Name        string
		ActiveState struct{ Listener json.RawMessage }
	}
	DynamicRouteConfigs    []struct{ RouteConfig json.RawMessage }
	DynamicActiveClusters  []struct{ Cluster json.RawMessage }
	DynamicEndpointConfigs []struct{ EndpointConfig endpoints }
}

type endpoints struct {
	ClusterName string
	Endpoints   []struct {
		LbEndpoints []struct {
			Endpoint struct {
				Address struct{ SocketAddress struct{ PortValue int } }
			}
		}
	}
}

// translate runs Envoy Gateway's translator on testdata/gateway.yaml, the chart's
// Service and these resources. They all count as made in the same second.
func translate(t *testing.T, resources ...string) (dump xdsDump) {
	t.Helper()
	egctl, err := tool.Egctl()
	testkit.Must(t, err)
	service := find[*corev1.Service](t, mustRender(t, ""), "cupo")
	service.Namespace, service.Spec.ClusterIP, service.Spec.Ports[0].Protocol = namespace, "127.0.0.1", corev1.ProtocolTCP
	serviceJSON, err := json.Marshal(service)
	testkit.Must(t, err)

	file := filepath.Join(t.TempDir(), "resources.yaml")
	all := strings.Join(append([]string{testkit.ReadFile(t, "testdata/gateway.yaml"), string(serviceJSON)}, resources...), "\n---\n")
	// A busy machine needs longer than the files allow.
	testkit.WriteFile(t, file, strings.ReplaceAll(all, "timeout: 1s", "timeout: "+testkit.Timeout.String()))
	output := run(t, ".", egctl, "experimental", "translate", "--from", "gateway-api", "--to", "xds", "--output", "json", "--file", file)

	var result struct {
		Xds map[string]struct{ Configs []json.RawMessage }
	}
	testkit.Must(t, json.Unmarshal([]byte(output), &result))
	for _, part := range result.Xds["default/api"].Configs {
		testkit.Must(t, json.Unmarshal(part, &dump))
	}
	return dump
}

// start runs a real Envoy on the translator's listener, routes and clusters, and
// returns its URL. They are given to it at once rather than over xDS, and each
// Service's port is replaced by the address of its stand-in.
func (dump xdsDump) start(t *testing.T, replaceAddresses map[int]string) string {
	t.Helper()
	const (
		listener = "static_resources/listeners/0"
		manager  = listener + "/defaultFilterChain/filters/0/typedConfig"
	)
	var edits []envoytest.Edit
	// embed puts a resource of the dump in the place of one that Envoy would fetch.
	embed := func(path string, resource json.RawMessage) {
		edits = append(edits, envoytest.Set(path, string(resource)), envoytest.Remove(path+"/@type"))
	}

	address := tool.AddressFor(t)
	for _, l := range dump.DynamicListeners {
		if strings.Contains(string(l.ActiveState.Listener), `"name":"default/api/http"`) {
			embed(listener, l.ActiveState.Listener)
		}
	}
	edits = append(edits, envoytest.Set(listener+"/address", socketAddress(address)), envoytest.Remove(manager+"/rds"))
	embed(manager+"/routeConfig", dump.DynamicRouteConfigs[0].RouteConfig)

	edits = append(edits, envoytest.Set(envoytest.Clusters, "["+strings.Repeat("{},", len(dump.DynamicActiveClusters))+"]"))
	for i, c := range dump.DynamicActiveClusters {
		path := fmt.Sprintf("%s/%d", envoytest.Clusters, i)
		embed(path, c.Cluster)
		var cluster struct{ Name string }
		testkit.Must(t, json.Unmarshal(c.Cluster, &cluster))
		for _, e := range dump.DynamicEndpointConfigs {
			if e.EndpointConfig.ClusterName != cluster.Name {
				continue
			}
			port := e.EndpointConfig.Endpoints[0].LbEndpoints[0].Endpoint.Address.SocketAddress.PortValue
			if replaceAddresses[port] == "" {
				t.Fatalf("port %d of %s has no stand-in", port, cluster.Name)
			}
			edits = append(edits, envoytest.Remove(path+"/edsClusterConfig"), envoytest.Set(path+"/type", "STATIC"),
				envoytest.Set(path+"/loadAssignment", fmt.Sprintf(
					"{cluster_name: %q, endpoints: [{load_balancing_weight: 1, lb_endpoints: [{endpoint: {address: %s}}]}]}",
					cluster.Name, socketAddress(replaceAddresses[port]))))
		}
	}
	return startEnvoy(t, envoytest.Options{Listen: address, Edits: edits})
}

func socketAddress(address string) string {
	host, port, _ := strings.Cut(address, ":")
	return fmt.Sprintf("{socket_address: {address: %s, port_value: %s}}", host, port)
}
