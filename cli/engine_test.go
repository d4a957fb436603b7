package cli

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
)

// TestStepByStep gives each script a deployment whose worker runs only when the script delivers a batch.
// The script's $TOTALS is a second table, and its pipeline files can use that name.
func TestStepByStep(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/steps", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			totals := testbed.Name()
			b := testbed.Live(t, testbed.Options{Parking: true, Others: map[string]item.Schema{totals: emulator.StringKeys}})
			env.Values["batch"] = new([]record.Record)
			env.Setenv("TOTALS", totals)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			pointAt(env, b)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "outage": outage, "items": items,
			"worker": worker, "deliver": deliver, "give-up": giveUp, "log": printLog, "start-after": startAfter,
			"delete-table": deleteTable, "deny": deny, "park": park, "purge": purge, "foreign": foreign,
		},
	})
}

func batchOf(ts *testscript.TestScript) *[]record.Record { return ts.Value("batch").(*[]record.Record) }

// worker FILE starts a worker with that pipeline, and gives the command the same file.
func worker(ts *testscript.TestScript, _ bool, arguments []string) {
	b, file := bedOf(ts), ts.MkAbs(arguments[0])
	text := strings.ReplaceAll(ts.ReadFile(file), "$TOTALS", ts.Getenv("TOTALS"))
	ts.Check(os.WriteFile(file, []byte(text), 0o600))
	p, err := pipeline.Load(file)
	ts.Check(err)
	b.Pipeline = p
	b.Restart()
	ts.Setenv("PIPELINE_FILE", file)
}

// deliver [FILE] delivers what was handed back, and then the file's lines. With !, some records must be handed back.
func deliver(ts *testscript.TestScript, blocked bool, arguments []string) {
	b, batch, timeout := bedOf(ts), batchOf(ts), time.Minute
	for _, file := range arguments {
		*batch = append(*batch, b.Records(strings.Split(strings.TrimSpace(ts.ReadFile(file)), "\n")...)...)
	}
	if blocked {
		timeout = 5 * time.Second
	}
	summary := b.ProcessWithin(timeout, *batch)
	*batch = (*batch)[len(*batch)-summary.HandedBack:]
	if blocked != (summary.HandedBack > 0) {
		ts.Fatalf("%d records were handed back: %v", summary.HandedBack, summary.Cause)
	}
}

// start-after N FILE puts the file's lines on the stream, and delivers all but the first N, as a mapping that starts late does.
func startAfter(ts *testscript.TestScript, _ bool, arguments []string) {
	unread, err := strconv.Atoi(arguments[0])
	ts.Check(err)
	*batchOf(ts) = bedOf(ts).Put("key", strings.Fields(ts.ReadFile(arguments[1]))...)[unread:]
	deliver(ts, false, nil)
}

// give-up puts what was handed back in the on-failure bucket.
func giveUp(ts *testscript.TestScript, _ bool, _ []string) {
	b, batch := bedOf(ts), batchOf(ts)
	ts.Check(emulator.Abandon(b.T.Context(), b.Deployment, *batch))
	*batch = nil
}

// log prints the worker's log.
func printLog(ts *testscript.TestScript, _ bool, _ []string) {
	_, _ = fmt.Fprint(ts.Stdout(), bedOf(ts).Log)
}

// delete-table TABLE deletes it.
func deleteTable(ts *testscript.TestScript, _ bool, arguments []string) {
	b := bedOf(ts)
	_, err := b.DynamoDB.DeleteTable(b.T.Context(), &dynamodb.DeleteTableInput{TableName: &arguments[0]})
	ts.Check(err)
}

// deny TABLE refuses every call to a table, until ! outage.
func deny(ts *testscript.TestScript, _ bool, arguments []string) {
	name := []byte(`"TableName":"` + arguments[0] + `"`)
	bedOf(ts).Fail(func(call front.Call) bool { return bytes.Contains(call.Body, name) }, front.Fault{Code: front.Denied})
}

// park FILE delivers a file while the table throttles every write of an item that has the attribute slow.
// Their key must have another write, because a key that admits nothing is not parked.
func park(ts *testscript.TestScript, _ bool, arguments []string) {
	b := bedOf(ts)
	defer b.Calm()
	b.Fail(b.WritesWith(`"slow"`), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
	deliver(ts, false, arguments)
}

// purge empties the parking queue.
func purge(ts *testscript.TestScript, _ bool, _ []string) {
	b := bedOf(ts)
	_, err := b.SQS.PurgeQueue(b.T.Context(), &sqs.PurgeQueueInput{QueueUrl: &b.ParkQueueURL})
	ts.Check(err)
}

// foreign NAME=TEXT... puts an item as another program would, with no guard.
func foreign(ts *testscript.TestScript, _ bool, arguments []string) {
	b, stored := bedOf(ts), item.Item{}
	for _, argument := range arguments {
		name, text, _ := strings.Cut(argument, "=")
		stored[name] = item.String(text)
	}
	_, err := b.DynamoDB.PutItem(b.T.Context(), &dynamodb.PutItemInput{TableName: &b.Table, Item: stored})
	ts.Check(err)
}
