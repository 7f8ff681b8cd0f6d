package replica

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/address"
)

// ElastiCache's names, as in NAME.ID.cfg.use1.cache.amazonaws.com. Memorystore's
// discovery endpoint is a bare IP address, which can't be told from a node's.
var (
	elastiCacheDiscovery  = regexp.MustCompile(`(?i)\.cfg\.[^.]+\.cache\.amazonaws\.com(\.cn)?\.?$`)
	elastiCacheServerless = regexp.MustCompile(`(?i)\.serverless\.[^.]+\.cache\.amazonaws\.com(\.cn)?\.?$`)
)

// noHostOrPort finds an address that can be listened on, but not dialled.
var noHostOrPort = regexp.MustCompile(`^:\d+$|^(\[.*\]|[\w.-]+):0+$`)

// checkNodes refuses a --memcached list that could never count exactly. A node
// that is merely down does not stop the start, so these mistakes would otherwise
// leave each replica counting alone. It makes no lookup and no connection.
func checkNodes(nodes []string, overTLS bool) error {
	// A password may hold a comma, so no part of such a list is safe to print.
	for _, node := range nodes {
		if _, isSocket := address.SocketPath(strings.TrimSpace(node)); strings.Contains(node, "@") && !isSocket {
			return errors.New("--memcached takes no login; write HOST:PORT, and put USER:PASSWORD in --memcached-auth-file")
		}
	}
	for _, node := range nodes {
		if err := checkNode(strings.TrimSpace(node), overTLS); err != nil {
			withoutQuery, _, _ := strings.Cut(node, "?") // which may hold a password too
			return fmt.Errorf("--memcached %q: %w", withoutQuery, err)
		}
	}
	return nil
}

func checkNode(node string, overTLS bool) error {
	name, _, hasPort := strings.Cut(node, ":")
	switch {
	case strings.EqualFold(node, "none"):
		return errors.New("none counts in this process alone, so it can't stand beside nodes; give one or the other")
	case name == "redis" && strings.Contains(node, "://"):
		return errors.New("cupo counts in memcached, and can't use Redis")
	case elastiCacheDiscovery.MatchString(name):
		return errors.New("that is ElastiCache's configuration endpoint, which leads each connection to any one of the nodes, " +
			"so replicas would count apart; list every node's own endpoint, as `aws elasticache describe-cache-clusters --show-cache-node-info` gives them")
	case elastiCacheServerless.MatchString(name) && !overTLS:
		return errors.New("ElastiCache Serverless takes only TLS; add --memcached-tls")
	case name == "unix" && hasPort && overTLS:
		return errors.New("a socket has no name to check a certificate against; leave out --memcached-tls and --memcached-ca")
	case name != "unix" && strings.ContainsAny(node, " \t\r\n;"):
		return errors.New("put commas between nodes, and nothing after a node's port")
	case node == "":
		return errors.New("the list has an empty entry; remove the extra comma")
	case !hasPort && address.IsHostName(node), noHostOrPort.MatchString(node):
		return errors.New("write HOST:PORT, unix:PATH or none; memcached's usual port is 11211")
	}
	return address.Check(node)
}
