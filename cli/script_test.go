package cli

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"sluice":       func() { Main(nil) },
		"wallet":       func() { Main(walletTransform) },
		"wrong-orders": func() { Main(wrongOrders) },
		"right-orders": func() { Main(rightOrders) },
		"bytes":        func() { Main(bytesTransform) },
		"custom":       func() { Main(customTransform, sluice.WithVersion(os.Getenv("VERSION"))) },
	})
}

// downUntil ends an outage that begins with the process's first document.
var downUntil = sync.OnceValue(func() time.Time {
	length, _ := time.ParseDuration(os.Getenv("DOWN"))
	return time.Now().Add(length)
})

// customTransform writes each document to two tables, under a key that no document has.
func customTransform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var named struct{ Name *string }
	if err := doc.Decode(&named); err != nil {
		return nil, err
	}
	if doc.Job != record.Unassigned && time.Now().Before(downUntil()) {
		return nil, sluice.Retryable(errors.New("the API is down"))
	}
	writes := []sluice.Write{sluice.Put(sluice.Key{"pk": strings.ToUpper(*named.Name), "sk": "NAME"})}
	if other := os.Getenv("OTHER"); other != "" {
		writes = append(writes, sluice.Put(sluice.Key{"length": len(*named.Name)}).Table(other))
	}
	return writes, nil
}

// bytesTransform stores each record in hexadecimal.
func bytesTransform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	return []sluice.Write{sluice.Put(sluice.Key{"pk": hex.EncodeToString(doc.Data), "sk": "BYTES"})}, nil
}

// TestScripts gives each script a deployment whose worker is running.
func TestScripts(t *testing.T) {
	examples := testbed.Must(filepath.Abs("../examples"))(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", examples)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			deploy(t, env)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "outage": outage, "items": items, "abandon": abandon, "skips": skips, "binary": binary, "append": appendFile,
		},
	})
}

// binary writes a file, whose bytes are given in hexadecimal.
func binary(script *testscript.TestScript, _ bool, arguments []string) {
	data, err := hex.DecodeString(arguments[1])
	script.Check(err)
	script.Check(os.WriteFile(script.MkAbs(arguments[0]), data, 0o600))
}

// append FILE OTHER adds the text of one file to another.
func appendFile(script *testscript.TestScript, _ bool, arguments []string) {
	script.Check(os.WriteFile(script.MkAbs(arguments[0]), []byte(script.ReadFile(arguments[0])+script.ReadFile(arguments[1])), 0o600))
}

func deploy(t *testing.T, env *testscript.Env) {
	b := testbed.Live(t, testbed.Options{Shards: 2, Pipeline: "retry: {attempts: 2, base: 1ms, hold: 0s}"})
	pointAt(env, b)
	stub := httptest.NewServer(lacking(b.Settings))
	env.Setenv("STUB", stub.URL)
	auto := httptest.NewServer(ignoringKeys(testbed.Must(url.Parse(*b.AWS.BaseEndpoint))(t), stub.Config.Handler))
	env.Setenv("AUTO", auto.URL)
	ctx, stop := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	poller := emulator.Poller{Deployment: b.Deployment, NewHandler: b.NewHandler, Attempts: 1000}
	polling.Go(func() { _ = poller.Run(ctx, nil) }) // It ends only with its context.
	env.Defer(func() {
		stop()
		polling.Wait()
		stub.Close()
		auto.Close()
	})
}

// pointAt has a script's commands reach the bed, and nothing else.
func pointAt(env *testscript.Env, b *testbed.Bed) {
	env.Values["bed"] = b
	env.Setenv("AWS_CONFIG_FILE", os.DevNull)
	env.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	for _, v := range b.Environment(b.Settings) {
		if v.Value != "" {
			env.Setenv(v.Name, v.Value)
		}
	}
}

// lacking answers what the embedded AWS cannot: a stack's outputs, and a stream that ignores keys.
func lacking(settings deployment.Settings) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Target") != "" {
			_, _ = fmt.Fprint(w, `{"StreamDescriptionSummary":{"RecordDistributionStrategy":"AUTO"}}`)
			return
		}
		var outputs strings.Builder
		for _, setting := range deployment.All {
			if r.FormValue("StackName") == "sluice" {
				fmt.Fprintf(&outputs, "<member><OutputKey>%s</OutputKey><OutputValue>%s</OutputValue></member>",
					setting.Output, *setting.Field(&settings))
			}
		}
		_, _ = fmt.Fprintf(w, "<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs>%s</Outputs></member>"+
			"</Stacks></DescribeStacksResult></DescribeStacksResponse>", &outputs)
	}
}

// ignoringKeys is the embedded Kinesis, except that stub describes the stream.
func ignoringKeys(embedded *url.URL, stub http.Handler) http.HandlerFunc {
	proxy := httputil.NewSingleHostReverseProxy(embedded)
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".DescribeStreamSummary") {
			stub.ServeHTTP(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}
}

func bedOf(ts *testscript.TestScript) *testbed.Bed { return ts.Value("bed").(*testbed.Bed) }

// exits CODE PROGRAM... runs a program, and wants that exit code.
func exits(ts *testscript.TestScript, _ bool, arguments []string) {
	err := ts.Exec(arguments[1], arguments[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != arguments[0] {
		ts.Fatalf("got %v, want exit code %s", err, arguments[0])
	}
}

// outage makes writes to the table fail, and ! outage ends that.
func outage(ts *testscript.TestScript, end bool, _ []string) {
	if b := bedOf(ts); end {
		b.Calm()
	} else {
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
	}
}

// items prints the table.
func items(ts *testscript.TestScript, _ bool, _ []string) {
	_, _ = fmt.Fprintln(ts.Stdout(), strings.Join(bedOf(ts).Items(), "\n"))
}

// skips JOB UNMATCHED MISSED DUPLICATES BY-RULE adds skipped documents to a job's counts.
func skips(ts *testscript.TestScript, _ bool, arguments []string) {
	var s jobstatus.Skips
	_, err := fmt.Sscan(strings.Join(arguments[1:], " "), &s.Unmatched, &s.Missed, &s.Duplicates, &s.ByRule)
	ts.Check(err)
	bedOf(ts).PutSkips(arguments[0], s)
}

// abandon JOB DOCUMENT... puts a batch in the on-failure bucket.
func abandon(ts *testscript.TestScript, _ bool, arguments []string) {
	b := bedOf(ts)
	batch := b.Records(testbed.Aggregate(record.Label{Job: arguments[0]}, arguments[1:]...))
	ts.Check(emulator.Abandon(context.Background(), b.Deployment, batch))
}
