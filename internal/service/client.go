// Package service calls a pipeline's HTTP API, and keeps its secrets out of every error.
package service

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

const (
	maxReplyBytes = 400 << 10
	quotedBytes   = 200
	maxRedirects  = 5
)

// Config is a service's settings.
type Config struct {
	Method string
	// Headers may contain references that match HeaderReference.
	Headers     map[string]string
	Concurrency int
	// ReadsReply says that the body of a 2xx is needed.
	ReadsReply bool
}

// Access is how a service and its secrets are reached.
type Access struct {
	Secrets Secrets
	// Transport, if set, stands in for the network.
	Transport http.RoundTripper
}

// Client calls one service. It is safe for concurrent use.
type Client struct {
	config  Config
	http    *http.Client
	headers *headers
	denials denials
}

// New returns a client. It fails if a header names an environment variable that is not set.
func New(config Config, access Access) (*Client, error) {
	headers, err := newHeaders(config.Headers, access.Secrets)
	if err != nil {
		return nil, err
	}
	if access.Transport == nil {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.MaxIdleConns, transport.MaxIdleConnsPerHost = config.Concurrency, config.Concurrency
		access.Transport = transport
	}
	return &Client{config: config, http: &http.Client{Transport: access.Transport, CheckRedirect: stayOnHost}, headers: headers}, nil
}

// stayOnHost follows a redirect only if credentials stay where they were sent and a POST stays a POST.
func stayOnHost(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > maxRedirects || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host || next.Method != first.Method {
		return http.ErrUseLastResponse
	}
	return nil
}

// IdempotencyKey is the same for a document on every retry, redelivery and redrive. It changes if the bytes are corrected.
func IdempotencyKey(d record.Document) string {
	hash := sha256.New()
	hash.Write([]byte(d.Position.ID() + "/" + strconv.Itoa(d.Position.Part) + "\n"))
	hash.Write(d.Data)
	return hex.EncodeToString(hash.Sum(nil))
}

// Prepare must succeed before a run of calls. It reads the secrets when they are due.
func (c *Client) Prepare(ctx context.Context) error {
	denied, err := c.denials.pause(ctx)
	if err != nil {
		return err
	}
	return c.headers.refresh(ctx, denied)
}

// Request is one document's call.
type Request struct {
	URL, IdempotencyKey string
	// Body is sent with a POST.
	Body []byte
}

// failure is what went wrong with a call. Its text may contain secrets.
type failure struct {
	status int // zero if no valid answer came
	text   string
	again  bool
	after  time.Duration
}

// Call makes one attempt. It redacts secrets from its error. No other function may return text that the service sent.
func (c *Client) Call(ctx context.Context, request Request) ([]byte, error) {
	headers := c.headers.current()
	reply, f := c.exchange(ctx, request, headers.values)
	if f == nil {
		c.denials.clear()
		return reply, nil
	}
	text := headers.redactor.redact(f.text)
	err := errors.New(text)
	if f.status != 0 {
		note := ""
		if f.status/100 == 3 {
			note = " (a redirect to another host or method is not followed)"
		}
		err = fmt.Errorf("the service answered HTTP %d%s: %q", f.status, note, text[:min(len(text), quotedBytes)])
	}
	switch {
	case f.status == http.StatusUnauthorized, f.status == http.StatusForbidden:
		return nil, c.denials.note(err)
	case f.status == http.StatusTooManyRequests:
		return nil, retry.Throttled(err, f.after)
	case f.again:
		return nil, retry.Again(err, f.after)
	}
	c.denials.clear()
	return nil, err
}

func (c *Client) exchange(ctx context.Context, r Request, headers map[string]string) ([]byte, *failure) {
	var body io.Reader
	if c.config.Method == http.MethodPost {
		body = bytes.NewReader(r.Body)
	}
	request, err := http.NewRequestWithContext(ctx, c.config.Method, r.URL, body)
	if err != nil {
		return nil, &failure{text: describe(err)}
	}
	request.Header.Set("Accept", "application/json")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	request.Header.Set("Idempotency-Key", r.IdempotencyKey)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, &failure{text: describe(err), again: true}
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch status := response.StatusCode; {
	case status/100 != 2:
		const searchedBytes = 64 << 10
		again := status == http.StatusRequestTimeout || status >= 500 && status != http.StatusNotImplemented
		return nil, &failure{
			status: status,
			text:   string(reply[:min(len(reply), searchedBytes)]),
			again:  again,
			after:  retryAfter(response.Header.Get("Retry-After")),
		}
	case !c.config.ReadsReply:
		return nil, nil
	case err != nil:
		return nil, &failure{text: describe(err), again: true}
	case len(reply) > maxReplyBytes:
		return nil, &failure{text: fmt.Sprintf("the service's reply is over the limit of %d KiB", maxReplyBytes>>10)}
	}
	return reply, nil
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}

// describe words a network error. It leaves out the URL, which contains the document's fields. It also leaves out
// what net/http quotes of a malformed answer, because that may be part of a secret, which the redactor would miss.
func describe(err error) string {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "the service did not answer in time"
	}
	return "calling the service: " + cause.Redact(err.Error())
}
