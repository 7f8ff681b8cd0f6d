// Package deploy holds the files for running cupo under systemd, Docker and
// Kubernetes, and the tests that check them. It is a module of its own, to keep
// the Kubernetes and Helm libraries out of the others.
package deploy
