// Package monitoring tests the alert rules and the dashboard in
// examples/monitoring, the status page and the admin commands, on real servers.
package monitoring
