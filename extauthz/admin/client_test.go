package admin

import (
	"strings"
	"testing"
)

func TestAClientTakesOnlyAnAddressThatNamesOneReplica(t *testing.T) {
	for address, want := range map[string]bool{
		"localhost:9192": true, ":9192": true, "[::1]:9192": true, "unix:///run/cupo/admin.sock": true,
		"https://ops.example.com/cupo/": true,

		"localhost": false, "9192": false, "localhost:": false, "unix:": false, "/run/cupo/admin.sock": false,
		"tcp://localhost:9192": false, "a:9192,b:9192": false, "a,b:9192": false,
		"http://localhost:9192/?token=hunter2": false, "https://me:hunter2@ops.example.com": false,
	} {
		_, err := NewClient(address, "a token")
		if (err == nil) != want || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", address, err)
		}
	}
}
