package emulator

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sivchari/kumo"

	"github.com/sluice/sluice/internal/emulator/dynamo"
	"github.com/sluice/sluice/internal/emulator/queue"
	"github.com/sluice/sluice/internal/emulator/stream"
)

// Embedded returns the emulator inside this process. Its state is global, so resources need distinct
// names. Under testing/synctest, the first call must come from outside the bubble.
//
// DynamoDB, SQS and Kinesis are Sluice's own, because the promises rest on exact numbers, conditions,
// visibility timeouts, arrival times and resharding. S3 and the other services are kumo's.
var Embedded = sync.OnceValue(Private)

var kumoServer = sync.OnceValue(func() *loopback { return &loopback{address: strings.TrimPrefix(kumo.NewServer().URL, "http://")} })

// Private returns an emulator like Embedded's, whose tables, queues and streams are its own.
func Private() http.Handler {
	others := kumoServer()
	tables, queues, streams := dynamo.New(), queue.New(), stream.New()
	objects := &objectAges{s3: others, put: map[string]time.Time{}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch service, _, _ := strings.Cut(r.Header.Get("X-Amz-Target"), "."); service {
		case "DynamoDB_20120810":
			tables.ServeHTTP(w, r)
		case "AmazonSQS":
			queues.ServeHTTP(w, r)
		case "Kinesis_20131202":
			streams.ServeHTTP(w, r)
		case "":
			objects.ServeHTTP(w, r)
		default:
			others.ServeHTTP(w, r)
		}
	})
}
