// Package secretfile reads a token or a login that is kept in a file of its own.
package secretfile

import (
	"fmt"
	"io"
	"os"
	"strings"
)

const maxBytes = 8 << 10

// Read returns a file's one line, without the byte-order mark or the white
// space that editors leave around it. Its errors never quote the file's text.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return "", err
	}
	line := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if line == "" || len(text) > maxBytes || strings.ContainsAny(line, "\r\n") {
		return "", fmt.Errorf("%s must hold one line, of 1 to %d bytes", path, maxBytes)
	}
	return line, nil
}

// ReadToken is like [Read], for a secret that goes in an HTTP header.
func ReadToken(path string) (string, error) {
	token, err := Read(path)
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one line of ASCII", path)
	}
	return token, err
}
