package emulator

import (
	"bufio"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
)

// loopback passes requests to a server in this process. It does all its work on the caller's
// goroutine: an http.Transport shares goroutines and channels, which must not leave a synctest bubble.
type loopback struct {
	address string

	mu   sync.Mutex
	idle []*connection
}

type connection struct {
	net.Conn
	replies *bufio.Reader
}

func (l *loopback) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c, err := l.connect()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	if !c.exchange(w, r) {
		_ = c.Close()
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle = append(l.idle, c)
}

func (l *loopback) connect() (*connection, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.idle) - 1; last >= 0 {
		c := l.idle[last]
		l.idle = l.idle[:last]
		return c, nil
	}
	//nolint:noctx,gosec // The address is this process's own, and a virtual deadline means nothing to a socket.
	conn, err := net.Dial("tcp", l.address)
	return &connection{conn, bufio.NewReader(conn)}, err
}

// exchange answers one request, and reports whether the connection can take another.
func (c *connection) exchange(w http.ResponseWriter, r *http.Request) (reusable bool) {
	r.Header.Del("Expect") // The body is at hand, and an interim reply would be taken for the answer.
	if r.ContentLength == 0 {
		r.Body = http.NoBody
	}
	unsent := r.Write(c) // A server may refuse a request before it has read it all.
	reply, err := http.ReadResponse(c.replies, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return false
	}
	defer func() { _ = reply.Body.Close() }()
	maps.Copy(w.Header(), reply.Header)
	w.Header().Del("Date") // Under virtual time, the SDK would take it for a wrong clock.
	w.WriteHeader(reply.StatusCode)
	_, err = io.Copy(w, reply.Body)
	return unsent == nil && err == nil && !reply.Close
}
