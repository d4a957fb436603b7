package local

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"reflect"
	"strings"
	"sync"

	"github.com/sivchari/kumo"
)

// Embedded returns the emulator inside this process. Its state is global, so resources need distinct names.
var Embedded = sync.OnceValue(func() http.Handler {
	server := kumo.NewServer()
	defer server.Close()
	// kumo exports only a listening server. Its bare handler spares a second hop and works under virtual time.
	listening := (*httptest.Server)(reflect.ValueOf(server).Elem().FieldByName("httpServer").UnsafePointer())
	return &updatesAsPuts{kumo: listening.Config.Handler}
})

// External returns an emulator that listens on loopback. It gets one call at a time, because
// concurrent transactions corrupt moto.
func External(endpoint string) (http.Handler, error) {
	target, err := url.Parse(endpoint)
	if err != nil || target.Hostname() != "localhost" && !net.ParseIP(target.Hostname()).IsLoopback() {
		return nil, fmt.Errorf("%q is not a URL on loopback, such as http://127.0.0.1:4566", endpoint)
	}
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: &http.Transport{DisableKeepAlives: true}}
	var turn sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".ReceiveMessage") { // A long poll only waits.
			turn.Lock()
			defer turn.Unlock()
		}
		proxy.ServeHTTP(w, r)
	}), nil
}
