//go:build !short

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// routers start the same API on different servers, and return its address. Each
// reply names its handler in X-Handler.
var routers = map[string]func(*testing.T) string{"nginx": startNginx, "ServeMux": startServeMux}

func startServeMux(t *testing.T) string {
	mux := http.NewServeMux()
	for pattern, name := range map[string]string{
		"search.example.com/": "search", "POST /login": "login", "GET /orders/{id}": "order-", "/exports/all.csv": "export",
		"/reports": "reports", "/reports/": "reports", "/open/": "open", "/healthz": "open", "/": "other",
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Handler", name+url.PathEscape(r.PathValue("id")))
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

const nginxConfig = `
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  add_header X-Handler $handler;
  server {
    listen %[1]s default_server;
    location = /login { if ($request_method != POST) { return 405; } set $handler login; return 200; }
    location ~ ^/orders/(?<id>[\w.]+)\z { if ($request_method ~ ^(?!GET|HEAD)) { return 405; } set $handler order-$id; return 200; }
    location = /exports/all.csv { set $handler export; return 200; }
    location = /reports { set $handler reports; return 200; }
    location /reports/ { set $handler reports; return 200; }
    location /open/ { set $handler open; return 200; }
    location = /healthz { set $handler open; return 200; }
    location / { set $handler other; return 200; }
  }
  server {
    listen %[1]s;
    server_name search.example.com;
    location / { set $handler search; return 200; }
  }
}`

func startNginx(t *testing.T) string {
	path, err := tool.Find("nginx")
	testkit.Must(t, err)
	dir, addr := t.TempDir(), tool.AddressFor(t)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, addr), 0o600))
	nginx := &tool.Process{
		Path: path, Args: []string{"-p", dir, "-c", "nginx.conf", "-e", "stderr"},
		LogFile: filepath.Join(dir, "nginx.log"), Ready: func() bool { return tool.Accepts(addr) },
	}
	testkit.Must(t, nginx.Start())
	t.Cleanup(nginx.Kill)
	return addr
}
