// Package deploy tests the files in examples/deploy, which run cupo under
// systemd, Docker and Kubernetes. It is a module of its own, to keep the
// Kubernetes and Helm libraries out of the others.
package deploy
