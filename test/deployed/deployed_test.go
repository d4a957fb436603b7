// Package deployed checks the promises from outside, with the built command and one job. The same body
// runs on a stack in AWS or LocalStack, on what Terraform made in moto, and on the embedded AWS.
package deployed

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

// These are flags, so that nothing in the environment can send `go test` to an account.
var (
	stackName = flag.String("stack", "", "test this new stack, with the AWS settings of the environment")
	tableName = flag.String("table", "", "the stack's table")
)

func TestStack(t *testing.T) {
	if *stackName == "" {
		t.Skip("make test-aws and make test-localstack run this")
	}
	s := newCommand(t, os.Environ(), "--stack", *stackName)
	t.Log(s.run(0, "", "doctor --probe"))
	const hotItems = 6000 // A partition needs six seconds for these.
	keepsThePromises(t, s, dynamodb.NewFromConfig(Must(deployment.LoadAWS(t.Context()))(t)), *tableName, hotItems)
}

// patient suits moto, which takes one call at a time.
const patient = "retry: {timeout: 40s}"

func TestEmulator(t *testing.T) {
	b := Live(t, Options{Shards: 4, Pipeline: patient, Parking: true})
	b.Set(front.Conditions{Table: b.Table, PartitionUnits: 50})
	parcels := poll(t, b)
	keepsThePromises(t, newCommand(t, function.Environment(b.Environment(b.Settings))), b.DynamoDB, b.Table, 500)
	Equal(t, "some writes were parked", parcels.Load() > 0, true)
}

// poll stands in for the mappings until the test ends, and counts the parcels that it delivers.
func poll(t *testing.T, b *Bed) *atomic.Int64 {
	var parcels atomic.Int64
	drainer := Must(b.Consumer(b.Log.Logger()))(t)
	var polling sync.WaitGroup
	polling.Go(func() {
		poller := emulator.Poller{Deployment: b.Deployment, NewHandler: b.NewHandler, Attempts: 1 << 30}
		poller.Parcels = func(ctx context.Context, event []byte) (events.SQSEventResponse, error) {
			parcels.Add(1)
			return drainer.HandleParcels(ctx, event)
		}
		if err := poller.Run(t.Context(), nil); t.Context().Err() == nil {
			t.Errorf("polling: %v", err)
		}
	})
	t.Cleanup(func() {
		polling.Wait()
		if t.Failed() {
			t.Logf("the worker's log:\n%.8000s", b.Log)
		}
	})
	return &parcels
}

// command runs sluice on one deployment.
type command struct {
	t                  *testing.T
	binary             string
	environment, flags []string
}

func newCommand(t *testing.T, environment []string, flags ...string) command {
	return command{t, Must(function.Build(t.Context(), "sluice", t.TempDir()))(t), environment, flags}
}

// run wants an exit code, and returns stdout.
func (c command) run(code int, stdin, arguments string) string {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	process := exec.CommandContext(c.t.Context(), c.binary, append(strings.Fields(arguments), c.flags...)...)
	process.Env, process.Stdin, process.Stdout, process.Stderr = c.environment, strings.NewReader(stdin), &stdout, &stderr
	if err := process.Run(); process.ProcessState.ExitCode() != code {
		c.t.Fatalf("sluice %s: got %v, want exit code %d\n%.4000s%.4000s", arguments, err, code, &stdout, &stderr)
	}
	return stdout.String()
}

func (c command) wantCounts(job string, code, succeeded, failed int) {
	c.t.Helper()
	type counts struct{ Total, Succeeded, Failed int }
	var got counts
	Check(c.t, json.Unmarshal([]byte(c.run(code, "", "status "+job+" --wait --timeout 5m --json")), &got))
	Equal(c.t, "the counts of "+job, got, counts{succeeded + failed, succeeded, failed})
}

// keepsThePromises sends hotItems under one key: enough, where there is a limit, for some to be parked.
func keepsThePromises(t *testing.T, sluice command, client *dynamodb.Client, table string, hotItems int) {
	const failuresRemain = 3
	hot := Many(hotItems, `{"pk":"hot","sk":"%d"}`)
	cold, changes := Many(100, `{"pk":"cold %d","sk":"s"}`), Many(200, `{"n":%d,"pk":"changing","sk":"s"}`)
	tooLargeForTheQueue := strings.Repeat("!", 900<<10)
	bad := []string{`{"pk":"mended","unsorted":"s"}`, `{"n":-1,"pk":"overtaken","unsorted":"s"}`, `{"pk":`, tooLargeForTheQueue}
	good := len(hot) + len(cold) + len(changes)
	sluice.run(0, strings.Join(slices.Concat(hot, bad, changes, cold), "\n"), "send - --job first")
	sluice.wantCounts("first", failuresRemain, good, len(bad))
	want := slices.Concat(hot, cold, changes[len(changes)-1:])
	wantItems(t, client, table, want)
	Contains(t, sluice.run(0, "", "top --json"), `"parked": 0`, `"outages": []`)

	newer := `{"n":1,"pk":"overtaken","sk":"s"}`
	sluice.run(0, newer, "send - --job second")
	sluice.wantCounts("second", 0, 1, 0)

	letters := sluice.run(0, "", "dlq export --job first")
	Equal(t, "dead letters", strings.Count(letters, "\n"), len(bad))
	Equal(t, "the large one has its bytes", len(letters) > len(tooLargeForTheQueue), true)
	for range 2 { // The second pass must change nothing.
		sluice.run(failuresRemain, strings.ReplaceAll(letters, `"unsorted":`, `"sk":`), "redrive --from -")
		sluice.wantCounts("first", failuresRemain, good+2, len(bad)-2)
	}
	wantItems(t, client, table, append(want, newer, `{"pk":"mended","sk":"s"}`))
	sluice.run(0, "", "dlq drop --all --yes")
	Equal(t, "what is left in the queue", sluice.run(0, "", "dlq export"), "")
	// The documents of the two mended letters name no item on the stream. One of those items has had a newer document.
	Contains(t, sluice.run(0, "", "verify --json"), fmt.Sprintf(`"right": %d,`, len(want)+1), `"notChecked": 0,`)
}

func wantItems(t *testing.T, client *dynamodb.Client, table string, want []string) {
	t.Helper()
	var got []string
	for pages := dynamodb.NewScanPaginator(client, &dynamodb.ScanInput{TableName: &table, ConsistentRead: new(true)}); pages.HasMorePages(); {
		next := func(ctx context.Context) (*dynamodb.ScanOutput, error) { return pages.NextPage(ctx) }
		for _, stored := range Must(retry.Fetch(t.Context(), retry.ForAWS(), next))(t).Items {
			got = append(got, string(Must(item.JSON(stored))(t)))
		}
	}
	Equal(t, "the table", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}
