package pipeline

import (
	"errors"
	"maps"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/template"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/service"
)

// api is an HTTP service that is called for each document before its write.
type api struct {
	config service.Config
	retry  retry.Policy
	// into is the attribute that receives the reply, or empty.
	into        string
	path, query template.Template // path starts with the scheme and host
	body        body              // nil sends the document itself
	// rate is the most calls a second for a shard, or zero for no limit.
	rate float64
	// client is nil until the pipeline is connected, and if stub is set.
	client *service.Client
	// stub, if not nil, is the reply to every call.
	stub []byte
}

func (s *api) isCalled() bool { return s != nil && s.stub == nil }

// WithReply returns a copy that makes no calls, and takes reply for the service's answer to each.
func (p *Pipeline) WithReply(reply []byte) (*Pipeline, error) {
	if p.service == nil {
		return nil, errors.New("the pipeline has no service")
	}
	if _, _, err := item.Parse(reply); err != nil {
		return nil, err
	}
	stubbed := *p
	stubbed.service = new(*p.service)
	stubbed.service.stub = reply
	return &stubbed, nil
}

var (
	headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	origin     = regexp.MustCompile(`^https?://[^/?#{}@]+(?:[/?]|$)`)
)

func (c *compiler) service(f *serviceFile, hold time.Duration) *api {
	const defaultConcurrency, mostConcurrency = 16, 512
	if f == nil {
		return nil
	}
	k := key{"service"}
	policy := retry.ForService().For("the service")
	policy.Hold = hold
	methods := []string{http.MethodGet, http.MethodPost}
	if f.Body != nil {
		methods = methods[1:]
	}
	s := &api{rate: c.rate(k.child("rate"), f.Rate, "calls"), retry: c.policy(k.child("retry"), f.Retry, policy), config: service.Config{
		Method:      c.choice(k.child("method"), f.Method, methods...),
		Headers:     map[string]string{},
		Concurrency: c.count(k.child("concurrency"), f.Concurrency, defaultConcurrency, mostConcurrency),
		ReadsReply:  f.Into.given() || c.readsReply,
	}}
	s.retry.Timeout = c.duration(k.child("timeout"), f.Timeout, s.retry.Timeout)
	if s.rate > 0 {
		// No more calls than this can be in flight at this rate. Others would only wait for the rate limiter,
		// where they would delay a retry of the oldest document.
		s.config.Concurrency = min(s.config.Concurrency, int(math.Ceil(s.rate*s.retry.Timeout.Seconds())))
	}
	if f.Into.given() {
		s.into = c.attributeName(k.child("into"), f.Into.text)
	}
	if f.Body != nil {
		s.body = c.body(k.child("body"), f.Body.node)
	}
	address := f.URL.text
	if _, err := url.Parse(address); err != nil || !origin.MatchString(address) || strings.Contains(address, "#") {
		c.fail(k.child("url"), "needs http:// or https:// and a fixed host, with no user name and no #fragment; "+
			"a {field} can go only in the path or the query")
	}
	queryStart := strings.IndexByte(address+"?", '?')
	s.path, s.query = c.template(k.child("url"), address[:queryStart]), c.template(k.child("url"), address[queryStart:])
	for _, name := range slices.Sorted(maps.Keys(f.Headers)) {
		value := f.Headers[name].text
		if !headerName.MatchString(name) || value == "" || strings.Contains(service.HeaderReference.ReplaceAllString(value, ""), "${") {
			c.fail(k.child("headers").child(name),
				"needs a header's name and a value, which may contain ${env:NAME}, ${secret:ID} or ${secret:ID#KEY}")
		}
		s.config.Headers[name] = value
	}
	c.shapes(k, address, s.config.Method, s.into)
	return s
}

func (c *compiler) rate(k key, s scalar, unit string) float64 {
	const least, most = 0.1, 1e6
	if !s.given() {
		return 0
	}
	rate, err := strconv.ParseFloat(s.text, 64)
	if inRange := rate >= least && rate <= most; err != nil || !inRange {
		c.fail(k, "%q is not a number of %s a second from %g to %.0f", s.text, unit, least, most)
	}
	return rate
}
