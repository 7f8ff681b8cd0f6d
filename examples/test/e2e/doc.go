// Package e2e tests cupo as its users meet it: the built binary, behind a real
// Envoy on the shipped envoy.yaml, counting in a real memcached. The tests know
// only what the manual promises, and import nothing of cupo's insides.
package e2e
