package reply_test

import (
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz"
)

func TestTieredDescribesTheKeyLimitAndVouchesForTheCaller(t *testing.T) {
	same(t, newFixture(t, "").send("POST /orders", withKey), answer{
		Status:   200,
		Client:   fields{"ratelimit-limit": "300", "ratelimit-remaining": "299", "ratelimit-reset": "60"},
		Upstream: fields{"x-cupo-key": "prod", "x-cupo-account": "acme", "x-cupo-plan": "pro", "x-cupo-policy": "tiered"},
		Removed:  []string{"x-cupo-verdict"},
		Decision: extauthz.Summary{Outcome: extauthz.Allowed, Policy: "tiered", Key: "prod", Account: "acme"},
	})
}

func TestTieredAndSlidingDescribeTheLimitThatRefused(t *testing.T) {
	for _, name := range []string{"tiered", "sliding"} {
		f := newFixture(t, "")
		same(t, f.sendMany(60, "PATCH /orders "+name, withKey).Status, 200)
		f.now = f.now.Add(37100 * time.Millisecond)
		same(t, f.send("POST /orders "+name, withKey, "x-request-id: abc"), answer{
			Status: 429,
			Client: fields{"ratelimit-limit": "60", "ratelimit-remaining": "0", "ratelimit-reset": "23", "retry-after": "23", "x-envoy-ratelimited": "true", "content-type": "application/json"},
			Body: `{"error":{"code":"RATE_LIMITED","message":"Superaste 60 escrituras por minuto con esta key. Espera y reintenta.",` +
				`"retry_after":23,"request_id":"req_abc"}}`,
			Metadata: fields{"key": "prod", "policy": name, "limit": "writes", "verdict": "limited"},
			Decision: extauthz.Summary{Policy: name, Limit: "writes", Outcome: extauthz.Limited, Key: "prod", Account: "acme"},
		})
		same(t, f.sendMany(241, "GET /orders "+name, withKey, "x-request-id: abc").Body,
			`{"error":{"code":"RATE_LIMITED","message":"Superaste 300 peticiones por minuto con esta key. Espera y reintenta.","retry_after":23,"request_id":"req_abc"}}`)
	}
}

func TestCalendarSendsItsPolicyAndEndsWithTheMinute(t *testing.T) {
	f := newFixture(t, "")
	same(t, f.send("GET / calendar", withKey).Client,
		fields{"ratelimit-limit": "60", "ratelimit-remaining": "59", "ratelimit-reset": "23", "ratelimit-policy": "60;w=60"})
	refused := f.sendMany(60, "GET / calendar", withKey)
	same(t, refused.Body, `{"error":"Rate limit exceeded"}`)
	same(t, refused.Client, fields{
		"ratelimit-limit": "60", "ratelimit-remaining": "0", "ratelimit-reset": "23", "ratelimit-policy": "60;w=60",
		"retry-after": "23", "x-envoy-ratelimited": "true", "content-type": "application/json",
	})
}

func TestA401ChallengesAndShowsNoLimit(t *testing.T) {
	f := newFixture(t, "")
	for name, body := range map[string]string{
		"calendar": `{"error":"Unauthorized"}`,
		"tiered":   `{"error":{"code":"UNAUTHORIZED","message":"Falta la API key o no es válida.","request_id":"req_abc"}}`,
	} {
		same(t, f.send("GET / "+name, "x-request-id: abc"), answer{
			Status:   401,
			Client:   fields{"www-authenticate": `Bearer realm="api"`, "content-type": "application/json"},
			Body:     body,
			Metadata: fields{"policy": name, "verdict": "unauthorized"},
			Decision: extauthz.Summary{Policy: name, Outcome: extauthz.Unauthorized},
		})
	}
}
