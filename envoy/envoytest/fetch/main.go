// Command fetch prints the path of each program named, fetching those that are missing.
package main

import (
	"fmt"
	"os"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

func main() {
	status := 0
	for _, name := range os.Args[1:] {
		path, err := find(name)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
			continue
		}
		fmt.Println(path)
	}
	os.Exit(status)
}

func find(name string) (string, error) {
	switch name {
	case "envoy":
		return envoytest.Find()
	case "first-release":
		return tool.FirstRelease()
	case "egctl":
		return tool.Egctl()
	}
	return tool.Find(name)
}
