package testbed

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
)

// oneCall gives an external emulator one call at a time, from all tests: concurrent transactions corrupt moto.
var oneCall sync.Mutex

// external returns an emulator that listens on loopback.
func external(endpoint string) (http.Handler, error) {
	target, err := url.Parse(endpoint)
	if err != nil || target.Hostname() != "localhost" && !net.ParseIP(target.Hostname()).IsLoopback() {
		return nil, fmt.Errorf("%q is not a URL on loopback, such as http://127.0.0.1:4566", endpoint)
	}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{DisableKeepAlives: true},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".ReceiveMessage") { // A long poll would block every other call.
			oneCall.Lock()
			defer oneCall.Unlock()
		}
		proxy.ServeHTTP(w, r)
	}), nil
}
