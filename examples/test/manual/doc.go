// Package manual has the tests that keep the README and docs/ true: it runs
// their commands, loads their samples and follows their links.
package manual
