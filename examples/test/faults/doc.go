// Package faults breaks a running stack, and asks single replicas what they make
// of it. Its tests hold cupo to docs/guarantees.md, and examples/test/soak uses it too.
package faults
