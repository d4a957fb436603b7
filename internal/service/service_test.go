package service_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/service"
	. "github.com/sluice/sluice/internal/testbed"
)

const document = `{"pk":"%d","sk":"s"}`

// api answers in process, and keeps the requests.
type api struct {
	mu       sync.Mutex
	requests []request
}

type request struct {
	at              time.Time
	host, key, body string
}

// responder answers a request. Calls are numbered from 1.
type responder func(w http.ResponseWriter, r *http.Request, call int)

func setup(t *testing.T, settings string, answer responder, test func(*testing.T, *Bed, *api)) {
	t.Helper()
	a := new(api)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		a.mu.Lock()
		a.requests = append(a.requests, request{time.Now(), r.Host, r.Header.Get("Idempotency-Key"), string(body)})
		call := len(a.requests)
		a.mu.Unlock()
		answer(w, r, call)
	})
	options := Options{Pipeline: `service: {url: "http://127.0.0.1/v1/{pk}", ` + settings + `}`, Service: handler}
	Virtual(t, options, func(t *testing.T, b *Bed) { test(t, b, a) })
}

func always(status int, body string) responder {
	return func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestReplyIsStored(t *testing.T) {
	setup(t, "into: geo", always(200, `{"id":9007199254740993}`), func(_ *testing.T, b *Bed, _ *api) {
		b.Deliver(Many(1, document)...)
		b.WantItems(`{"geo":{"id":9007199254740993},"pk":"0","sk":"s"}`)
	})
}

func TestOnlyListedStatusesAreRetried(t *testing.T) {
	for status, calls := range map[int]int{408: 4, 429: 4, 500: 4, 503: 4, 400: 1, 401: 1, 404: 1, 501: 1} {
		setup(t, "retry: {hold: 0s}", always(status, "no such place"), func(t *testing.T, b *Bed, a *api) {
			b.Deliver(Many(1, document)...)
			Equal(t, fmt.Sprint("calls for ", status), len(a.requests), calls)
			b.WantLetters(fmt.Sprintf(`HTTP %d: "no such place"`, status))
			b.WantItems()
		})
	}
}

func TestUnusableRepliesAreDeadLetters(t *testing.T) {
	for reply, cause := range map[string]string{
		"<html>":                                 "not valid JSON",
		`"` + strings.Repeat("x", 500<<10) + `"`: "over the limit",
		"1e999":                                  "field geo",
	} {
		setup(t, "into: geo", always(200, reply), func(_ *testing.T, b *Bed, _ *api) {
			b.Deliver(Many(1, document)...)
			b.WantLetters(cause)
		})
	}
}

func TestRetryAfterIsHonouredAcrossInvocations(t *testing.T) {
	for wait, asDate := range map[time.Duration]bool{7 * time.Second: false, 9 * time.Second: true, 70 * time.Second: false} {
		setup(t, "", func(w http.ResponseWriter, _ *http.Request, call int) {
			w.Header().Set("Retry-After", fmt.Sprint(wait.Seconds()))
			if asDate {
				w.Header().Set("Retry-After", time.Now().Add(wait).UTC().Format(http.TimeFormat))
			}
			if call == 1 {
				w.WriteHeader(http.StatusTooManyRequests)
			}
		}, func(t *testing.T, b *Bed, a *api) {
			for records := b.Records(Many(1, document)...); b.Process(records).HandedBack > 0; {
				time.Sleep(time.Second)
			}
			if waited := a.requests[1].at.Sub(a.requests[0].at); waited < wait || waited > wait+3*time.Second {
				t.Errorf("asked to wait %s, it waited %s", wait, waited)
			}
			b.WantCounts(record.Unassigned, 1, 0)
		})
	}
}

func TestIdempotencyKeyIsTheSameOnRetriesAndRedrives(t *testing.T) {
	setup(t, "method: POST, retry: {hold: 0s}", always(503, ""), func(t *testing.T, b *Bed, a *api) {
		b.Deliver(fmt.Sprintf(document, 1)+"\n", fmt.Sprintf(document, 1)+"\n")
		Equal(t, "still failing", Must(b.Redrive(redrive.Redrive{}))(t).StillFailing, 2)
		calls := map[string]int{}
		for _, r := range a.requests {
			calls[r.key]++
		}
		Equal(t, "keys, and calls with the first", []int{len(calls), calls[a.requests[0].key]}, []int{2, 8})
	})
	broken, mended := record.Document{Data: []byte("a")}, record.Document{Data: []byte("b")}
	if service.IdempotencyKey(broken) == service.IdempotencyKey(mended) {
		t.Error("mended bytes keep their key")
	}
}

func TestEveryPostIsMadeInOrderAndWithinTheConcurrency(t *testing.T) {
	var inFlight, most atomic.Int64
	setup(t, "method: POST, concurrency: 3", func(w http.ResponseWriter, _ *http.Request, call int) {
		for now, seen := inFlight.Add(1), most.Load(); now > seen && !most.CompareAndSwap(seen, now); {
			seen = most.Load()
		}
		time.Sleep(time.Duration(10+call%7) * time.Millisecond)
		inFlight.Add(-1)
		if call%5 == 0 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}, func(t *testing.T, b *Bed, a *api) {
		updates := Many(10, `{"n":%d,"pk":"hot","sk":"s"}`)
		b.Deliver(append(Many(20, document), updates...)...)
		var bodies []string
		for _, r := range a.requests {
			if strings.Contains(r.body, "hot") {
				bodies = append(bodies, r.body)
			}
		}
		Equal(t, "one item's posts", slices.Compact(bodies), updates)
		Equal(t, "calls at once", most.Load(), 3)
	})
}

func TestRateSpacesCallsRetriesAndBatches(t *testing.T) {
	flaky := func(w http.ResponseWriter, _ *http.Request, call int) {
		if call%10 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	setup(t, "rate: 2, concurrency: 512", flaky, func(t *testing.T, b *Bed, a *api) {
		started := time.Now()
		for records := b.Records(Many(200, document)...); len(records) > 0; { // More than one invocation has time for.
			handedBack := b.Process(records).HandedBack
			if handedBack == len(records) {
				t.Fatalf("no progress with %d records left", handedBack)
			}
			records = records[len(records)-handedBack:]
		}
		// A call that is repeated to test the service's health goes at once, and a later one waits for it.
		for i, r := range a.requests[22:] {
			if span := r.at.Sub(a.requests[i].at); span < 10*time.Second {
				t.Fatalf("22 calls from call %d on took %v", i, span)
			}
		}
		if took := time.Since(started); took > 130*time.Second {
			t.Errorf("%d calls took %v", len(a.requests), took)
		}
		Equal(t, "items", len(b.Items()), 200)
		b.WantLetters()
	})
}

func TestOutageKeepsRecordsOnTheStreamAndIsProbed(t *testing.T) {
	for status, class := range map[int]retry.Class{503: retry.Permanent, 403: retry.Deployment} {
		var healthy atomic.Bool
		setup(t, "", func(w http.ResponseWriter, _ *http.Request, _ int) {
			time.Sleep(10 * time.Millisecond)
			if !healthy.Load() {
				w.WriteHeader(status)
			}
		}, func(t *testing.T, b *Bed, a *api) {
			records := b.Records(Many(300, document)...)
			started := time.Now()
			for range 10 {
				summary := b.Process(records)
				Equal(t, "handed back, and the class", []int{summary.HandedBack, int(retry.Classify(summary.Cause))}, []int{300, int(class)})
			}
			if len(a.requests) > 32+int(1.2*time.Since(started).Seconds()) {
				t.Errorf("%d calls to a service that answers %d", len(a.requests), status)
			}
			healthy.Store(true)
			Equal(t, "handed back", b.Process(records).HandedBack, 0)
			b.WantCounts(record.Unassigned, 300, 0)
		})
	}
}

func TestRedirectToAnotherHostIsNotFollowed(t *testing.T) {
	setup(t, "", func(w http.ResponseWriter, r *http.Request, call int) {
		http.Redirect(w, r, []string{"/moved", "http://127.0.0.2/"}[min(call-1, 1)], http.StatusTemporaryRedirect)
	}, func(t *testing.T, b *Bed, a *api) {
		b.Deliver(Many(1, document)...)
		Equal(t, "calls, and the last host", []any{len(a.requests), a.requests[len(a.requests)-1].host}, []any{2, "127.0.0.1"})
		b.WantLetters("HTTP 307")
	})
}

func TestHeaderValuesReachNoLogAndNoLetter(t *testing.T) {
	t.Setenv("GEO_TOKEN", "s3cr/et")
	setup(t, `headers: {Authorization: "Bearer ${env:GEO_TOKEN}"}`, func(w http.ResponseWriter, r *http.Request, _ int) {
		http.Error(w, "bad: "+r.Header.Get("Authorization"), http.StatusBadRequest)
	}, func(t *testing.T, b *Bed, _ *api) {
		b.Deliver(Many(1, document)...)
		b.WantLetters("bad: Bearer [redacted]")
		Equal(t, "in the log", strings.Contains(b.Log.String(), "s3cr"), false)
	})
	_, err := service.New(service.Config{Headers: map[string]string{"A": "${env:GEO_ABSENT}"}}, service.Access{})
	Refused(t, err, "GEO_ABSENT, which is not set")
}

func TestSecretIsRedactedHoweverItComesBack(t *testing.T) {
	const secret = `Tok/en+<9f3"é:77`
	t.Setenv("GEO_TOKEN", secret)
	body := func(text string) string {
		return fmt.Sprintf("HTTP/1.1 400 Bad\r\nContent-Length: %d\r\n\r\n%s", len(text), text)
	}
	for _, answer := range []string{
		"HTTP/1.1 302 Found\r\nLocation: http://127.0.0.1:" + secret + "/%zz\r\n\r\n", "HTTP/1.1 " + secret + "\r\n\r\n", secret + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\n" + secret + " x\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: " + secret + "\r\n\r\n",
		body(`Tok\/en\u002B\u003c9f3\"\u00e9:77`), body(`Tok\\\/en+<9f3\\\"é:77`), body(url.QueryEscape(secret)), body(html.EscapeString(secret)),
		body(strings.Repeat("x", 188) + secret),
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(connection, answer)
				_ = connection.Close()
			}
		}))
		config := service.Config{Method: http.MethodGet, Headers: map[string]string{"Authorization": "Bearer ${env:GEO_TOKEN}"}}
		client := Must(service.New(config, service.Access{}))(t)
		Check(t, client.Prepare(t.Context()))
		_, err := client.Call(t.Context(), service.Request{URL: server.URL})
		server.Close()
		if err == nil || strings.Contains(err.Error(), "9f3") || strings.Contains(err.Error(), "Tok") {
			t.Errorf("the answer %q gave: %v", answer, err)
		}
	}
}
