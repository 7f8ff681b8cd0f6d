// Package envoy holds the Envoy configuration that cupo ships.
package envoy

import _ "embed" // for Config

// Config is envoy.yaml as shipped. It listens on 127.0.0.1:10000, and expects
// cupo on 127.0.0.1:9191 and the API on 127.0.0.1:8080.
//
//go:embed envoy.yaml
var Config []byte

// ModuleConfig is the same, but with cupo inside Envoy as a dynamic module.
//
//go:embed module.yaml
var ModuleConfig []byte
