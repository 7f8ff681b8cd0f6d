package admin

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// An action is what a route does, which decides who may use it.
type action int

const (
	probe  action = iota // metrics and health
	read                 // shows ids and configuration
	change               // resets and blocks
)

// A guard decides who may use the routes.
type guard struct {
	token string
	local bool // only this machine can connect
}

func isLocal(listener net.Addr) bool {
	switch addr := listener.(type) {
	case *net.TCPAddr:
		return addr.IP.IsLoopback()
	case *net.UnixAddr:
		return true
	}
	return false
}

// contentPolicy lets the page load only its own files, and write no markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (g guard) protect(a action, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		refusal := g.check(a, r)
		if refusal == nil {
			next.ServeHTTP(w, r)
			return
		}
		if refusal.Status == http.StatusUnauthorized {
			if a == read {
				h.Add("WWW-Authenticate", `Basic realm="cupo: any user name, and the admin token as the password"`)
			}
			h.Add("WWW-Authenticate", `Bearer realm="cupo"`)
		}
		writeJSON(w, refusal.Status, refusal)
	})
}

func (g guard) check(a action, r *http.Request) *Error {
	token := tokenOf(a, r)
	trusted := g.token != "" && sameToken(token, g.token)
	switch {
	case fromAnotherSite(r):
		return errorf(http.StatusForbidden, "requests from another site's page are refused")
	case trusted:
		return nil
	case g.local && !isOwnName(r.Host):
		// A site can point its own name at 127.0.0.1, and so become this origin.
		return errorf(http.StatusForbidden, "ask for localhost or an IP address, or send the admin token")
	case a == probe:
		return nil
	case g.token != "" && token != "":
		return errorf(http.StatusUnauthorized, "the admin token is wrong")
	case a == read && g.local:
		return nil
	case g.token != "":
		return errorf(http.StatusUnauthorized, "this needs the admin token: pass --admin-token-file, or send Authorization: Bearer TOKEN")
	case a == change:
		return errorf(http.StatusForbidden, "changes are off: start cupo serve with --admin-token-file")
	}
	return errorf(http.StatusForbidden, "only metrics and health are served on this address: start cupo serve with --admin-token-file")
}

// tokenOf returns the token in a request. A person opens the page with it as
// a password, but a password never allows a change, as a browser repeats it
// without being asked.
func tokenOf(a action, r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok && a != change {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// fromAnotherSite is stricter than http.CrossOriginProtection, which lets any GET pass.
func fromAnotherSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		// Not a browser, or one on plain HTTP to another machine.
		origin := r.Header.Get("Origin")
		return origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host
	}
	// A person may follow a link to the page, which shows the linking site nothing.
	return r.Method != http.MethodGet || r.URL.Path != "/" || r.Header.Get("Sec-Fetch-Dest") != "document"
}

// isOwnName reports whether no DNS server has a say in what host means.
func isOwnName(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err == nil || name == "" || strings.EqualFold(name, "localhost")
}
