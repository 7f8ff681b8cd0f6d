// Package monitoring holds Prometheus alert rules and a Grafana dashboard for
// cupo. Its tests check them, the status page and the admin commands against
// real servers.
package monitoring
