package yamlfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestMaskHidesSecretsAndKeepsNames(t *testing.T) {
	for _, secret := range []string{
		"cupo_MFRGGZDFMZTWQ2LKNNWG23TPOB", "gx_live_4f9a2c7e1b8d4a06", "550e8400-e29b-41d4-a716-446655440000", "Zm9v/YmFyK2Jheg+x/Q==",
		"eyJhbGciOi.eyJzdWIi0x.c2ln", "hunter2hunter2", "abcdefghijklmnopqrstuvwx", "QwErTyUiOpAsDfGh", "7391739173917391", "AB12-CD34-EF56-GH78",
	} {
		if got := Mask("Bearer " + secret); got != "Bearer "+hidden {
			t.Errorf("%s: got %s", secret, got)
		}
	}
	for _, name := range []string{
		"tiered.key", "requests_per_minute", "X-RateLimit-Remaining", "America/Argentina/Buenos_Aires", "/api/v1beta1/items/[0-9]+",
		"maxRequestsPerSecond", "customerID", "enterprise-2027", "2027-13-01", "2001:db8::/129", "Authorization", "PROPFIND", "86400000", "search.example.com:8080",
	} {
		if got := Mask(name); got != name {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestNoErrorShowsAPastedSecret(t *testing.T) {
	const random, passphrase = "sk_live_4f9a2c7e1b8d4a06", "correct-horse-battery-staple"
	places := map[string][]string{
		passphrase: {
			"shelves: [{size: 1, %s}]", "shelves: [{%s:x}]", "shelves: [{size:%s}]", "shelves: [%s]", "%s:", "%s: 1", "%s",
			"open: %s", "wait: %s", "methods: [%s]", "stock: {tea: %s}", "stock: {%s}", "open: *%s",
		},
	}
	places[random] = slices.Concat(places[passphrase], []string{"stock: {%s: x}", "stock: {%s: 1, %[1]s: 2}", "address: %s", "open: !!int %s"})
	for secret, lines := range places {
		for _, line := range lines {
			_, err := decodeShop("name: a\n" + fmt.Sprintf(line, secret))
			if err == nil || !strings.Contains(err.Error(), "f.yaml:2") || strings.Contains(err.Error(), secret[8:16]) {
				t.Errorf("%s: got %v", line, err)
			}
		}
	}
}
