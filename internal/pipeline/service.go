package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/retry"
)

// Service is an HTTP API that is called for each document before its write.
type Service struct {
	Method string
	// Into is the attribute that receives the reply, or empty.
	Into string
	// Headers may hold references that match HeaderReference.
	Headers     map[string]string
	Concurrency int
	Retry       retry.Policy

	path, query template // path starts with the scheme and host
}

// HeaderReference matches ${env:NAME}, ${secret:ID} and ${secret:ID#KEY}.
var HeaderReference = regexp.MustCompile(`\$\{(env|secret):([^}#]+)(?:#([^}]+))?\}`)

var (
	headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	origin     = regexp.MustCompile(`^https?://[^/?#{}@]+(?:[/?]|$)`)
)

func (c *compiler) service(f *serviceFile) *Service {
	const defaultConcurrency, mostConcurrency = 16, 512
	if f == nil {
		return nil
	}
	k := key{"service"}
	s := &Service{
		Method:      c.choice(k.child("method"), f.Method, http.MethodGet, http.MethodPost),
		Headers:     map[string]string{},
		Concurrency: c.count(k.child("concurrency"), f.Concurrency, defaultConcurrency, mostConcurrency),
		Retry:       c.policy(k.child("retry"), f.Retry, retry.ForService()),
	}
	s.Retry.Timeout = c.duration(k.child("timeout"), f.Timeout, s.Retry.Timeout)
	if f.Into.given() {
		s.Into = c.attributeName(k.child("into"), f.Into.text)
	}
	address := f.URL.text
	if _, err := url.Parse(address); err != nil || !origin.MatchString(address) || strings.Contains(address, "#") {
		c.fail(k.child("url"), "needs http:// or https:// and a fixed host, with no user name and no #fragment; fields may stand in the path and query")
	}
	queryStart := strings.IndexByte(address+"?", '?')
	s.path, s.query = c.template(k.child("url"), address[:queryStart]), c.template(k.child("url"), address[queryStart:])
	for _, name := range slices.Sorted(maps.Keys(f.Headers)) {
		value := f.Headers[name].text
		if !headerName.MatchString(name) || value == "" || strings.Contains(HeaderReference.ReplaceAllString(value, ""), "${") {
			c.fail(k.child("headers").child(name), "needs a header's name and a value, which may hold ${env:NAME}, ${secret:ID} or ${secret:ID#KEY}")
		}
		s.Headers[name] = value
	}
	c.shapes(k, address, s.Method, s.Into)
	return s
}

// url fills in the address. Values are escaped, so each stays inside its own segment or parameter.
func (s *Service) url(in scope) (string, error) {
	const neededBy, maxLength = "the service's url", 8192
	emptyValue := false
	path, err := s.path.fill(in, neededBy, func(text string) string {
		emptyValue = emptyValue || text == ""
		return escape(text)
	})
	if err != nil {
		return "", err
	}
	// Servers resolve dot segments even when they are escaped.
	if segments := strings.Split(path, "/"); emptyValue || slices.Contains(segments, ".") || slices.Contains(segments, "..") {
		return "", errors.New("a field in the path of the service's url is empty or only dots, which would call another path")
	}
	query, err := s.query.fill(in, neededBy, escape)
	if err == nil && len(path)+len(query) > maxLength {
		err = fmt.Errorf("the service's url would be over %d bytes long", maxLength)
	}
	return path + query, err
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
