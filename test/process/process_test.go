// Package process runs the built binaries as processes of their own.
package process

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

func build(t *testing.T, command string) string {
	t.Helper()
	return Must(function.Build(t.Context(), command, t.TempDir()))(t)
}

func TestPromisesHoldWhileWorkersAreKilled(t *testing.T) {
	const documents, items = 600, 40
	binary, b := build(t, "worker"), Live(t, Options{Shards: 3})
	b.PipelineFile = t.TempDir() + "/pipeline.yaml"
	const rules = "delete_when: {op: delete}\nretry: {attempts: 2, base: 2ms, hold: 0s}"
	Check(t, os.WriteFile(b.PipelineFile, []byte(rules), 0o600))
	b.Pipeline = Pipeline(t, rules)

	random, stream := rand.New(rand.NewPCG(1, 2)), kinesis.NewFromConfig(b.AWS)
	last, invalid := make([]string, items), 0
	for n := range documents {
		key := random.IntN(items)
		text := fmt.Sprintf(`{"jobId":"j","n":%d,"pk":"%02d","sk":"s"}`, n, key)
		switch random.IntN(10) {
		case 0:
			text, invalid = strings.Replace(text, "sk", "no", 1), invalid+1
		case 1:
			text, last[key] = strings.Replace(text, "{", `{"op":"delete",`, 1), ""
		default:
			last[key] = text
		}
		request := &kinesis.PutRecordInput{StreamName: &b.Stream, PartitionKey: new(fmt.Sprint(key)), Data: []byte(text)}
		Must(stream.PutRecord(t.Context(), request))(t)
	}

	k := &killer{binary: binary, environment: function.Environment(b.Environment(b.Settings)), random: random}
	b.Set(front.Conditions{Latency: 2 * time.Millisecond, Script: k.script})
	done := make(chan struct{})
	close(done)
	poller := emulator.Poller{
		Deployment: b.Deployment,
		BatchSize:  25,
		Attempts:   1000,
		NewHandler: func() (emulator.Handler, error) { return k.instance(t), nil },
	}
	Check(t, poller.Run(t.Context(), done))
	b.Calm()
	if k.kills.Load() < 5 {
		t.Fatalf("only %d invocations were killed", k.kills.Load())
	}
	counts := b.Counts("j")
	Equal(t, "processed before the redrive", counts.Succeeded+counts.Failed, documents)

	result := Must(b.Redrive(redrive.Redrive{}))(t)
	Equal(t, fmt.Sprintf("still failing, of %+v", result), result.StillFailing, invalid)
	b.WantItems(strings.Fields(strings.Join(last, " "))...)
	b.WantCounts("j", documents-invalid, invalid)
}

// killer fails calls, and kills a running worker during some of them.
type killer struct {
	binary      string
	environment []string
	kills       atomic.Int64

	mu      sync.Mutex
	random  *rand.Rand
	workers []*os.Process // by instance
}

func (k *killer) script(_ context.Context, call front.Call) front.Fault {
	k.mu.Lock()
	defer k.mu.Unlock()
	if call.Service == "kinesis" {
		return front.Fault{}
	}
	// Bookkeeping calls are few, and the moments around them matter most.
	if roll := k.random.IntN(40); roll == 0 || roll < 8 && (call.Service == "sqs" || call.Operation == "TransactWriteItems") {
		if victim := k.workers[k.random.IntN(len(k.workers))]; victim != nil {
			_ = victim.Kill() // It may be dead already.
		}
	}
	faults := []front.Fault{
		{Code: front.ServerError},
		{Code: front.ServerError, Applied: true},
		{Code: front.Throttling},
		{Entry: func(i int) bool { return i == 0 }},
	}
	if roll := k.random.IntN(5 * len(faults)); roll < len(faults) {
		return faults[roll]
	}
	return front.Fault{}
}

// instance starts a new process whenever the last has died, as Lambda does.
func (k *killer) instance(t *testing.T) emulator.Handler {
	k.mu.Lock()
	defer k.mu.Unlock()
	place := len(k.workers)
	k.workers = append(k.workers, nil)
	var worker *function.Function
	return func(ctx context.Context, event []byte) (response events.KinesisEventResponse, err error) {
		if worker == nil {
			worker, err = function.Start(t.Context(), k.binary, k.environment, io.Discard)
			if err != nil {
				return response, err
			}
			t.Cleanup(worker.Kill)
			k.mu.Lock()
			k.workers[place] = worker.Process
			k.mu.Unlock()
		}
		response, err = worker.Handle(ctx, event)
		if err != nil {
			worker = nil
			k.kills.Add(1)
		}
		return response, err
	}
}

func TestWorkerDrainsTheParkingQueue(t *testing.T) {
	const documents = 200
	binary, b := build(t, "worker"), Live(t, Options{Parking: true, Pipeline: "park_after: 100ms"})
	b.Set(front.Conditions{Table: b.Table, PartitionUnits: 5})
	b.Deliver(Many(documents, `{"jobId":"j","pk":"hot","sk":"%d"}`)...)
	b.Calm()
	parcels := b.TakeParcels()
	Equal(t, "there are parcels", len(parcels) > 0, true)

	worker := Must(function.Start(t.Context(), binary, function.Environment(b.Environment(b.Settings)), b.Log))(t)
	defer worker.Kill()
	for _, parcel := range parcels {
		emulator.InvokeWithParcel(t.Context(), func(ctx context.Context, event []byte) (events.SQSEventResponse, error) {
			Equal(t, "parcels handed back", len(Must(worker.Handle(ctx, event))(t).BatchItemFailures), 0)
			return events.SQSEventResponse{}, nil
		}, parcel, time.Minute)
	}
	b.WantCounts("j", documents, 0)
	Contains(t, b.Log.String(), `"Drained":`, `"BacklogAge":`)
}

func TestWorkerSaysWhatIsWrong(t *testing.T) {
	binary, b := build(t, "worker"), Live(t, Options{})
	noQueue, noFile := b.Settings, b.Settings
	noQueue.QueueURL, noFile.PipelineFile = "", "absent.yaml"
	for cause, settings := range map[string]deployment.Settings{
		"not from a Kinesis data stream": b.Settings,
		"missing setting: DLQ_URL":       noQueue,
		"absent.yaml":                    noFile,
	} {
		worker := Must(function.Start(t.Context(), binary, function.Environment(b.Environment(settings)), io.Discard))(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_, err := worker.Handle(ctx, []byte(`{"Records":[{"eventSource":"aws:sns"}]}`))
		Refused(t, err, cause)
		cancel()
		worker.Kill()
	}
}

func TestWorkerLinksNoEmulatorAndNoCommandLine(t *testing.T) {
	linked := string(Must(exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/worker").Output())(t))
	Contains(t, linked, "internal/consumer")
	for _, name := range []string{"kumo", "kong", "internal/emulator", "sluice/cli", "cloudformation", "tcell"} {
		Equal(t, name, strings.Contains(linked, name), false)
	}
}

func TestLocalServesUntilInterrupted(t *testing.T) {
	binary := build(t, "sluice")
	server := exec.CommandContext(t.Context(), binary, "local", "--json")
	server.Env = function.Environment(nil)
	out, log := Must(server.StdoutPipe())(t), bufio.NewScanner(Must(server.StderrPipe())(t))
	Check(t, server.Start())
	event := make(chan string, 1)
	go func() {
		defer close(event)
		for log.Scan() {
			if strings.Contains(log.Text(), "Job Ended") {
				event <- log.Text()
			}
		}
	}()
	var variables map[string]string
	Check(t, json.NewDecoder(out).Decode(&variables))
	command := func(arguments ...string) *exec.Cmd {
		c := exec.CommandContext(t.Context(), binary, arguments...)
		c.Env = function.Environment(nil)
		for name, value := range variables {
			c.Env = append(c.Env, name+"="+value)
		}
		return c
	}
	Check(t, command("send", "../../examples/orders.jsonl", "--job", "j").Run())
	status, _ := command("status", "j", "--wait", "--timeout", "1m").Output()
	Contains(t, string(status), "503 succeeded, 8 failed")
	Contains(t, <-event, `"job":"j","state":"completed_with_failures"`)

	waiting := command("status", "absent", "--wait")
	progress := bufio.NewReader(Must(waiting.StderrPipe())(t))
	Check(t, waiting.Start())
	Contains(t, Must(progress.ReadString('\n'))(t), "processed: 0")
	Check(t, waiting.Process.Signal(os.Interrupt))
	Refused(t, waiting.Wait(), "exit status 130")

	Check(t, server.Process.Signal(os.Interrupt))
	Check(t, server.Wait())
}
