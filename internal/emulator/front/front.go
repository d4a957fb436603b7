// Package front is an HTTP layer that stands before an emulator and adds what AWS has and emulators
// lack: latency, throughput limits, refusals and faults.
package front

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Call is one request to AWS.
type Call struct {
	// Service is the name that IAM uses, such as dynamodb.
	Service, Operation string
	Body               []byte
	// Actions are what a DynamoDB call does, item by item.
	Actions []Action
	// Path is the bucket and key of an S3 call.
	Path string
}

// Fault is what goes wrong with one call. The zero Fault is none.
type Fault struct {
	// Code is the error to answer with, and Message its text.
	Code, Message string
	// Reason is a throttle's reason, if any, and Resource the ARN of the table or index that it names.
	Reason, Resource string
	// Action is the index of the action that a throttled transaction blames.
	Action int
	// Hang gives no answer until the caller gives up.
	Hang bool
	// Applied lets the call take effect before it fails or hangs.
	Applied bool
	// Entry says which entries of a batch call fail inside a 200.
	Entry func(index int) bool
}

// Conditions are how the AWS behind a front behaves. With the zero value it only refuses what AWS refuses.
type Conditions struct {
	Latency time.Duration
	// PartitionUnits and TableUnits limit the write units a second of the table named Table, and apart
	// from it those of each of OtherTables, with one second of burst. Zero means no limit.
	Table                      string
	OtherTables                []string
	PartitionUnits, TableUnits int
	// Partitions is how many partitions the keys of each table share, and apart from them those of each global index.
	// With zero, each partition key of a table has a limit of its own, and indexes have none.
	Partitions int
	// HideReasons leaves ThrottlingReasons out of throttles.
	HideReasons bool
	// ShardLimits limits the PutRecords of each shard to 1,000 records and 1 MB a second.
	ShardLimits bool
	// ReadLimits limits each shard of the embedded Kinesis to 5 GetRecords calls and 2 MB a second. A larger read
	// succeeds, and later calls are throttled until it is paid for.
	ReadLimits bool
	// EmptyPages is how many empty pages the embedded Kinesis gives before each page of records. Their MillisBehindLatest
	// is above zero. The count starts again with each GetShardIterator.
	EmptyPages int
	// Script is asked about each call, from many goroutines.
	Script func(context.Context, Call) Fault
}

// Usage counts the writes to one table.
type Usage struct {
	// Calls counts requests, and the others count items.
	Calls, Writes, Throttled, Units int
}

// Front is the layer. It is safe for concurrent use.
type Front struct {
	backend http.Handler

	mu         sync.Mutex // guards the rest
	conditions Conditions
	keys       map[string][]string    // by table: the partition key's name, then the sort key's
	indexes    map[string][]index     // by table
	shards     map[string][]openShard // by stream
	reads      map[shardName]Reads
	readQuotas map[shardName]readQuota
	buckets    map[bucketName]*rate.Limiter
	usage      map[string]Usage
	streams    map[string]func(Action) // by table
	onEvent    func(Event)
}

// New returns a front for an emulator. Tables must be created, and streams resharded, through it.
func New(backend http.Handler) *Front {
	f := &Front{
		backend: backend,
		keys:    map[string][]string{},
		indexes: map[string][]index{},
		shards:  map[string][]openShard{},
		reads:   map[shardName]Reads{},
		usage:   map[string]Usage{},
		streams: map[string]func(Action){},
	}
	f.Set(Conditions{})
	return f
}

// Set changes the conditions, and refills every limit.
func (f *Front) Set(conditions Conditions) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.conditions, f.buckets, f.readQuotas = conditions, map[bucketName]*rate.Limiter{}, map[shardName]readQuota{}
}

// Usage is what has been written to a table so far.
func (f *Front) Usage(table string) Usage {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.usage[table]
}

// exchange is one call on its way through the front.
type exchange struct {
	*Front
	Call
	request    *http.Request
	conditions Conditions
	fault      Fault
}

func (f *Front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body bytes.Buffer
	body.Grow(int(min(max(r.ContentLength, 0), 1<<20)) + bytes.MinRead)
	if _, err := body.ReadFrom(r.Body); err != nil {
		return
	}
	f.mu.Lock()
	e := &exchange{Front: f, Call: identify(r, body.Bytes()), request: r, conditions: f.conditions}
	f.mu.Unlock()
	serve := e.prepare()
	if script := e.conditions.Script; script != nil {
		e.fault = script(r.Context(), e.Call)
	}
	if e.conditions.Latency > 0 {
		time.Sleep(e.conditions.Latency)
	}
	if e.fault.Code == "" && !e.fault.Hang {
		serve(w)
		return
	}
	if e.fault.Applied {
		serve(httptest.NewRecorder())
	}
	if e.fault.Hang {
		<-r.Context().Done()
		return
	}
	e.answerWith(w, e.fault)
}

// prepare reads the call, and returns what answers it.
func (e *exchange) prepare() func(http.ResponseWriter) {
	switch {
	case e.Service == "dynamodb":
		return e.prepareDynamoDB()
	case e.Operation == "SendMessageBatch":
		return e.sendMessageBatch
	case e.Operation == "CreateStream", e.Operation == "SplitShard", e.Operation == "MergeShards":
		return e.changeShards
	case e.Operation == "GetRecords":
		return e.getRecords
	case e.Operation == "PutRecords":
		return e.putRecords
	case e.Operation == "PutEvents":
		return e.putEvents
	default:
		return e.pass
	}
}

var signedFor = regexp.MustCompile(`/([a-z0-9-]+)/aws4_request`)

func identify(r *http.Request, body []byte) Call {
	call := Call{Body: body, Path: r.URL.Path}
	target := r.Header.Get("X-Amz-Target")
	call.Operation = target[strings.LastIndexByte(target, '.')+1:]
	if strings.HasPrefix(target, "DynamoDB_") {
		call.Service = "dynamodb"
	} else if match := signedFor.FindStringSubmatch(r.Header.Get("Authorization")); match != nil {
		call.Service = match[1]
	}
	if call.Service == "s3" {
		call.Operation = r.URL.Query().Get("x-id")
	}
	return call
}

func (e *exchange) pass(w http.ResponseWriter) { e.forward(w, e.Body) }

func (e *exchange) forward(w http.ResponseWriter, body []byte) {
	e.request.Body, e.request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	e.backend.ServeHTTP(w, e.request)
}
