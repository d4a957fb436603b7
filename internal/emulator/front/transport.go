package front

import (
	"net/http"
	"net/http/httptest"
)

// Transport hands requests straight to a handler. With no socket in between, it works under virtual time.
type Transport struct{ Handler http.Handler }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, reply := r.Context(), httptest.NewRecorder()
	inbound := r.Clone(ctx)
	inbound.Host, inbound.RequestURI = r.URL.Host, r.URL.RequestURI()
	if r.Body == nil {
		inbound.Body = http.NoBody
	}
	if ctx.Err() == nil {
		t.Handler.ServeHTTP(reply, inbound)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return reply.Result(), nil
}
