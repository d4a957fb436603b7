package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/template"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/transform"
)

// stubMemory is about what a parsed reply takes for each of its bytes.
const stubMemory = 16

// addCall makes a plan's writes wait for the service. A plan that only deletes items or takes amounts back makes no call
// if the service is a mere lookup, because it would not use the reply.
func (p *Pipeline) addCall(plan *transform.Plan, d record.Document, writes []*write, r *reading) error {
	s, forecast := p.service, plan.Writes
	isLookup := s.config.Method == http.MethodGet && s.config.ReadsReply
	if isLookup && all(forecast, func(w change.Write) bool { return w.Op == change.Delete || w.KeyOnly }) {
		return nil
	}
	request, err := s.request(d, r)
	if err != nil {
		return err
	}
	if s.stub != nil {
		r.memory += stubMemory * len(s.stub)
		plan.Writes, err = p.answered(writes, *r, forecast, s.stub)
		return err
	}
	plan.Call = func(ctx context.Context) ([]change.Write, error) {
		reply, err := s.client.Call(ctx, request)
		if err != nil {
			return nil, err
		}
		return p.answered(writes, *r, forecast, reply)
	}
	return nil
}

func (s *api) request(d record.Document, r *reading) (request service.Request, err error) {
	request = service.Request{IdempotencyKey: service.IdempotencyKey(d), Body: item.TrimBOM(d.Data)}
	request.URL, err = s.url(r.Scope)
	if err != nil {
		return request, err
	}
	r.memory += len(request.URL)
	if s.body == nil {
		if r.row.Format.Delimiter() != 0 {
			request.Body, err = json.Marshal(item.Plain(r.Document))
		}
		return request, err
	}
	value, err := s.body(r)
	if err == nil {
		request.Body, err = json.Marshal(item.Plain(value))
	}
	return request, err
}

// answered builds the writes again with the reply. It has its own copy of the reading, as a call can be repeated.
func (p *Pipeline) answered(writes []*write, r reading, forecast []change.Write, reply []byte) (_ []change.Write, err error) {
	if !p.service.config.ReadsReply {
		return forecast, nil
	}
	empty := len(bytes.TrimSpace(reply)) == 0
	r.Reply = item.Null()
	if !empty {
		r.Reply, _, err = item.Parse(reply)
		if err != nil {
			return nil, errors.New("the service's reply is not valid JSON")
		}
	}
	built, err := p.buildAll(writes, &r)
	for i, w := range built {
		if p.service.into != "" && !empty && (w.Op == change.Put || w.Op == change.Merge) {
			built[i].Fields = maps.Clone(w.Fields)
			built[i].Fields[p.service.into] = r.Reply
		}
	}
	return built, r.locate(err)
}

// url fills in the address. Values are escaped, so each stays inside its own segment or parameter.
func (s *api) url(in template.Scope) (string, error) {
	const neededBy, maxLength = "the service's url", 8192
	emptyValue := false
	path, err := s.path.Fill(in, neededBy, func(text string) string {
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
	query, err := s.query.Fill(in, neededBy, escape)
	if err == nil && len(path)+len(query) > maxLength {
		err = fmt.Errorf("the service's url would be over %d bytes long", maxLength)
	}
	return path + query, err
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
