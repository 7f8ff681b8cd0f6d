//go:build short

package tool

import "errors"

func init() {
	errServersForbidden = errors.New("make test-short runs no server; put //go:build !short at the top of this test's file")
}
