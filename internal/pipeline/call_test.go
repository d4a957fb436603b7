package pipeline_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	. "github.com/sluice/sluice/internal/testbed"
)

// fixedService gives one reply, and keeps the last request.
type fixedService struct {
	reply, body string
	request     *http.Request
}

func (s *fixedService) RoundTrip(request *http.Request) (*http.Response, error) {
	s.request = request
	if request.Body != nil {
		body, _ := io.ReadAll(request.Body)
		s.body = string(body)
	}
	response := httptest.NewRecorder()
	_, err := response.WriteString(s.reply)
	return response.Result(), err
}

// call says what a payload's first document becomes once the service has answered.
func (s *fixedService) call(t *testing.T, file, payload string) string {
	p := Must(Pipeline(t, file).Connect(service.Access{Transport: s}))(t)
	Check(t, p.Traits().Calls.Prepare(t.Context()))
	d := documents(p, payload)[0]
	plan := p.Plan(d)
	if forecast := describe(t, p, d, plan.Writes, plan.Err); plan.Call == nil || strings.HasPrefix(forecast, "invalid") {
		return "no call: " + forecast
	}
	writes, err := plan.Call(t.Context())
	return describe(t, p, d, writes, err)
}

func TestReplyReachesTheWrites(t *testing.T) {
	const api = "service: {url: 'http://geo.example/{id}'}\n"
	for _, test := range [][3]string{
		{
			api + "set: {city: '{$reply.at.city | upper}', lat: '{$reply.lat}'}",
			`{"at":{"city":"Oslo"},"lat":59.90}`,
			`put {"city":"OSLO","id":"a","lat":59.90}`,
		},
		{api + "set: {city: '{$reply.city}'}", ``, "invalid: field $reply.city is missing, and set.city needs it"},
		{api + "set: {city: '{$reply.city}'}", `<html>`, "invalid: the service's reply is not valid JSON"},
		{
			api + "set: {id: '{$reply.id}'}",
			`{"id":"b"}`,
			"no call: invalid: set.id reads the service's reply, and a table's key must be known before the call",
		},
		{api + "write: update\npick: id\nadd: {km: '{$reply.km}'}", `{"km":3}`, `update {"id":"a"} add {"km":3}`},
		{api + "delete_when: {id: a}\nset: {city: '{$reply.city}'}", ``, `no call: delete {"id":"a"}`},
		{api + "delete_when: {id: a}", `<html>`, `delete {"id":"a"}`},
		{
			"service: {url: 'http://geo.example', into: geo}\nroutes: [{writes: [{}, {set: {id: b}}]}]",
			`[1]`,
			`put {"geo":[1],"id":"a"}; put {"geo":[1],"id":"b"}`,
		},
	} {
		Equal(t, test[0], (&fixedService{reply: test[1]}).call(t, test[0], `{"id":"a"}`), test[2])
	}
}

func TestBodyIsBuiltFromTemplates(t *testing.T) {
	const file = "service:\n  url: http://geo.example\n  body:\n    q: '{street}, {n | pad 2}'\n    near: ['{at}', 007, 1.50]\n    none:\n"
	s := &fixedService{}
	s.call(t, file, `{"id":"a","street":"\"x\", \"admin\": 1","n":1,"at":{"lat":12345678901234567890}}`)
	Equal(t, "the request", s.request.Method+" "+s.body,
		`POST {"near":[{"lat":12345678901234567890},"007",1.50],"none":null,"q":"\"x\", \"admin\": 1, 01"}`)
	Equal(t, "without a field", s.call(t, file, `{"id":"a"}`), "no call: invalid: field street is missing, and the service's body needs it")
}

func TestMistakesInTheServiceFailWithTheirLine(t *testing.T) {
	for text, cause := range map[string]string{
		"  method: GET\n  body: {a: 1}": "line 3: service.method:",
		"  body:\n    a: ['{b | c}']":   "line 4: service.body.a.0:",
		"  body: '{$reply}'":            "cannot read $reply",
		"  rate: 0":                     "line 3: service.rate:",
		"version: $reply.v":             "line 3: version: cannot read $reply",
		"skip_when: {$reply.v: 1}":      "cannot read $reply",
	} {
		_, err := pipeline.Parse([]byte("service:\n  url: http://geo.example\n"+text), "")
		Refused(t, err, cause)
	}
}

func TestGoCodeGetsRawBytes(t *testing.T) {
	const payload = "\x00\x00\x00\x00\n\x02"
	raw := Pipeline(t, "format: raw")
	_, err := raw.Connect(service.Access{})
	Refused(t, err, "needs a Go transform")
	echo := pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
		return []change.Write{{Fields: item.Item{"data": item.String(string(d.Data))}}}, nil
	}}
	p := Must(raw.WithCode(echo))(t)
	Equal(t, "the bytes", item.Text(Must(p.Plan(documents(p, payload)[0]).Call(t.Context()))(t)[0].Fields["data"]), payload)

	p = Must(Pipeline(t, "dedupe: {by: e}").WithCode(echo))(t)
	Equal(t, "the identity", fmt.Sprint(p.Plan(documents(p, `{"e":7}`)[0]).Identity, " ", p.Traits().DedupeFor), "7 24h0m0s")
	for _, file := range []string{"format: debezium", "routes: [{writes: []}]"} {
		_, err = Pipeline(t, file).WithCode(echo)
		Refused(t, err, "a Go transform")
	}
}

// FuzzTemplate wants a template's own text and a field's value to arrive exactly, and the value to stay in its place in a URL.
func FuzzTemplate(f *testing.F) {
	for _, value := range []string{"a", "../admin", "..", "a/b?c=d#e&f", "{v}", "%2e%2e", "@evil.example", " +é", ""} {
		f.Add("}{ #", value)
	}
	f.Fuzz(func(t *testing.T, literal, value string) {
		unprintable := func(r rune) bool { return r < ' ' || r > '~' }
		if !utf8.ValidString(literal) || !utf8.ValidString(value) || strings.ContainsFunc(literal, unprintable) {
			return
		}
		payload := `{"id":"a","v":` + string(Must(jsontext.AppendQuote(nil, value))(t)) + `}`
		p := Pipeline(t, "set:\n  out: '"+strings.NewReplacer("{", "{{", "}", "}}", "'", "''").Replace(literal)+"{v}.'")
		if plan := p.Plan(documents(p, payload)[0]); plan.Err == nil {
			Equal(t, "the attribute", item.Text(plan.Writes[0].Fields["out"]), literal+value+".")
		}
		s := &fixedService{}
		if outcome := s.call(t, `service: {url: "https://geo.example/v1/{v}/x?q={v}&fixed=1"}`, payload); s.request == nil {
			Contains(t, outcome, "the service's url")
			return
		}
		address := s.request.URL
		segments := strings.Split(address.JoinPath().EscapedPath(), "/")
		Equal(t, "host, segments and query", []any{address.Host, len(segments), Must(url.PathUnescape(segments[2]))(t), address.Query()},
			[]any{"geo.example", 4, value, url.Values{"q": {value}, "fixed": {"1"}}})
	})
}
