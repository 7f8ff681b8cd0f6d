package main

import (
	"encoding/json"
	"os"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

type schemaCmd struct {
	File string `arg:"" enum:"config,keys" help:"config for cupo.yaml, or keys for keys.yaml."`
}

func (*schemaCmd) Help() string {
	return `An editor uses the schema to complete and explain fields. Only cupo check finds every fault.

Example:

    cupo schema config > cupo.schema.json`
}

func (c *schemaCmd) Run() error {
	schemas := map[string]func() *jsonschema.Schema{"config": config.Schema, "keys": keys.Schema}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(schemas[c.File]())
}
