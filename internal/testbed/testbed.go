// Package testbed gives a test a deployment of its own on a local AWS. Only tests import it.
package testbed

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/emulator/queue"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
)

// EndpointVariable names an emulator on loopback for Live to use in place of the embedded one.
const EndpointVariable = "SLUICE_TEST_ENDPOINT"

// NoHold is a pipeline's line for tests that make dead letters by an outage.
const NoHold = "retry: {hold: 0s}\n"

// Options describe a deployment. The zero value has no pipeline, one shard, and the string keys pk and sk.
type Options struct {
	Pipeline string // the file's text
	Schema   item.Schema
	// Others are more tables. Names are global in the embedded AWS: see Name.
	Others map[string]item.Schema
	Shards int32
	// Parking gives the worker the parking queue.
	Parking bool
	// Code, if set, gives the writes.
	Code *pipeline.Code
	// Service, if set, answers the pipeline's service in process, which virtual time needs.
	Service http.Handler
}

// Bed is a deployment with one warm worker.
type Bed struct {
	*emulator.Cloud
	*deployment.Deployment
	T      testing.TB
	Worker *consumer.Consumer
	Log    *Log
	// StartAt is where Poll and Drain begin to read the stream. Zero means at its start.
	StartAt time.Time

	sequence int
}

// Virtual runs a test on the embedded AWS under virtual time. It fails if a goroutine is left waiting.
// The queues report their depth a minute late, which is the worst that AWS allows.
func Virtual(t *testing.T, options Options, test func(*testing.T, *Bed)) {
	t.Helper()
	backend := emulator.Embedded() // Its own goroutines must start outside the bubble.
	synctest.Test(t, func(t *testing.T) {
		b := provision(t, emulator.New(backend), options)
		b.DelayDepth(time.Minute)
		test(t, b)
	})
}

// DelayDepth makes the embedded queues report their depth as it was so long ago.
func (b *Bed) DelayDepth(delay time.Duration) {
	b.T.Helper()
	attributes := map[string]string{queue.DepthDelayAttribute: strconv.Itoa(int(delay.Seconds()))}
	for _, url := range []string{b.QueueURL, b.ParkQueueURL} {
		if url != "" {
			Must(b.SQS.SetQueueAttributes(b.T.Context(), &sqs.SetQueueAttributesInput{QueueUrl: &url, Attributes: attributes}))(b.T)
		}
	}
}

// Live returns a deployment that is reached over HTTP, in real time.
func Live(t testing.TB, options Options) *Bed {
	t.Helper()
	var backend http.Handler
	if endpoint := os.Getenv(EndpointVariable); endpoint == "" {
		backend = emulator.Embedded()
	} else {
		backend = Must(external(endpoint))(t)
	}
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	cloud := emulator.New(backend)
	Check(t, cloud.Listen(ctx, 0))
	return provision(t, cloud, options)
}

func provision(t testing.TB, cloud *emulator.Cloud, options Options) *Bed {
	t.Helper()
	stack := emulator.Stack{
		Name:     Name(),
		Schema:   options.Schema,
		Others:   options.Others,
		Shards:   cmp.Or(options.Shards, 1),
		Pipeline: Pipeline(t, options.Pipeline),
	}
	if stack.Schema.Key == nil {
		stack.Schema.Key = emulator.StringKeys.Key
	}
	if options.Code != nil {
		stack.Pipeline = Must(stack.Pipeline.WithCode(*options.Code))(t)
	}
	b := &Bed{Cloud: cloud, Deployment: Must(cloud.Provision(t.Context(), stack))(t), T: t, Log: new(Log)}
	if options.Service != nil {
		b.ServiceTransport = front.Transport{Handler: options.Service}
	}
	parkQueue := b.ParkQueueURL
	if !options.Parking {
		b.ParkQueueURL = ""
	}
	b.Restart()
	t.Cleanup(func() { b.remove(options, parkQueue) })
	return b
}

// remove frees the emulator's memory, which a soak would fill.
func (b *Bed) remove(options Options, parkQueue string) {
	b.Calm()
	ctx := context.Background()
	for _, table := range slices.AppendSeq([]string{b.Table, b.StatusTable}, maps.Keys(options.Others)) {
		_, _ = b.DynamoDB.DeleteTable(ctx, &dynamodb.DeleteTableInput{TableName: &table})
	}
	for _, url := range []string{b.QueueURL, parkQueue} {
		_, _ = b.SQS.DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: &url})
	}
	_, _ = kinesis.NewFromConfig(b.AWS).DeleteStream(ctx, &kinesis.DeleteStreamInput{StreamName: &b.Stream})
}

// Name is a new name for a resource. Its random part is digits, so that it never spells a word that a test looks for in a request.
func Name() string { return fmt.Sprintf("test-%020d", rand.Uint64()) }

// Restart replaces the worker by a cold one.
func (b *Bed) Restart() { b.Worker = Must(b.Consumer(b.Log.Logger()))(b.T) }

// Calm ends every fault and limit.
func (b *Bed) Calm() { b.Set(front.Conditions{}) }

// Pipeline compiles the text of a pipeline file.
func Pipeline(t testing.TB, text string) *pipeline.Pipeline {
	t.Helper()
	return Must(pipeline.Parse([]byte(text), ""))(t)
}
