package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestIncidents follows docs/incidents.md. Each script runs in a copy of examples/incidents, against a sluice local of its own.
func TestIncidents(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/incidents", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("AWS_CONFIG_FILE", os.DevNull)
			env.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			for _, input := range incidentInputs {
				text, err := os.ReadFile("../examples/incidents/" + input)
				if err == nil {
					err = os.WriteFile(env.WorkDir+"/"+input, text, 0o600)
				}
				if err != nil {
					return err
				}
			}
			env.Values["variables"] = env.Vars
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "local": startLocal, "until": until, "logged": logged},
	})
}

// incidentInputs leaves out the files that a reader of the page creates in that directory, such as outage.
var incidentInputs = []string{
	"shop.yaml", "spread.yaml", "tolerant.yaml", "wrong.yaml", "orders.jsonl", "views.jsonl", "new-producer.jsonl",
}

const localLog = "local.log"

// local FLAG... starts sluice local, and points the script's later commands at it.
func startLocal(ts *testscript.TestScript, _ bool, flags []string) {
	log, err := os.Create(ts.MkAbs(localLog))
	ts.Check(err)
	local := exec.Command("sluice", append([]string{"local", "--json"}, flags...)...) //nolint:noctx // Defer stops it.
	local.Dir, local.Env, local.Stderr = ts.MkAbs("."), ts.Value("variables").([]string), log
	stdout, err := local.StdoutPipe()
	ts.Check(err)
	ts.Check(local.Start())
	ts.Defer(func() {
		_ = local.Process.Kill() // It keeps nothing, so there is nothing to shut down.
		_ = local.Wait()
		_ = log.Close()
	})
	var variables map[string]string
	if err := json.NewDecoder(stdout).Decode(&variables); err != nil {
		ts.Fatalf("sluice local printed no variables (%v): %s", err, ts.ReadFile(localLog))
	}
	for name, value := range variables {
		ts.Setenv(name, value)
	}
}

// until PATTERN PROGRAM... repeats a program until its output matches.
func until(ts *testscript.TestScript, _ bool, arguments []string) {
	awaitMatch(ts, arguments[0], func() string {
		ts.Check(ts.Exec(arguments[1], arguments[2:]...))
		return ts.ReadFile("stdout")
	})
}

// logged PATTERN waits until sluice local has printed a match.
func logged(ts *testscript.TestScript, _ bool, arguments []string) {
	awaitMatch(ts, arguments[0], func() string { return ts.ReadFile(localLog) })
}

func awaitMatch(ts *testscript.TestScript, pattern string, read func() string) {
	wanted, err := regexp.Compile(pattern)
	ts.Check(err)
	again, deadline := time.Tick(100*time.Millisecond), time.After(time.Minute)
	for text := read(); !wanted.MatchString(text); text = read() {
		select {
		case <-again:
		case <-deadline:
			ts.Fatalf("no match for %s within a minute, in:\n%s", pattern, strings.TrimSpace(text))
		}
	}
}
