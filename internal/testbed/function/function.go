// Package function runs the built worker as a process, and serves it Lambda's runtime API on loopback.
package function

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/aws/aws-lambda-go/events"

	"github.com/sluice/sluice/internal/emulator"
)

// Build compiles one of the module's commands into dir, and returns the binary's name.
func Build(ctx context.Context, command, dir string) (string, error) {
	binary := filepath.Join(dir, command)
	pkg := "github.com/sluice/sluice/cmd/" + command
	out, err := exec.CommandContext(ctx, "go", "build", "-tags=lambda.norpc", "-o", binary, pkg).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", command, err, out)
	}
	return binary, nil
}

// Environment is all that a process gets: nothing of the user's own reaches it.
func Environment(variables []emulator.Variable) []string {
	environment := []string{"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull}
	for _, v := range variables {
		if v.Value != "" {
			environment = append(environment, v.Name+"="+v.Value)
		}
	}
	return environment
}

// Function is one instance of the worker.
type Function struct {
	Process *os.Process

	invocations chan invocation
	replies     chan reply
	exited      chan struct{}
}

type invocation struct {
	deadline int64
	event    []byte
}

type reply struct {
	failed bool
	body   []byte
}

// ErrExited means that the process ended during an invocation.
var ErrExited = errors.New("the worker's process has exited")

// Start starts an instance, which lives until ctx ends or it is killed.
func Start(ctx context.Context, binary string, environment []string, log io.Writer) (*Function, error) {
	f := &Function{invocations: make(chan invocation), replies: make(chan reply, 1), exited: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /2018-06-01/runtime/invocation/next", f.next)
	routes.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{outcome}", f.finish)
	api := httptest.NewServer(routes)
	command := exec.CommandContext(ctx, binary)
	command.Env = append([]string{"AWS_LAMBDA_RUNTIME_API=" + api.Listener.Addr().String(), "AWS_LAMBDA_FUNCTION_NAME=worker"}, environment...)
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		api.Close()
		return nil, err
	}
	f.Process = command.Process
	go func() {
		_ = command.Wait() // The error says nothing: a worker only ends by a kill or a crash.
		api.Close()
		close(f.exited)
	}()
	return f, nil
}

func (f *Function) next(w http.ResponseWriter, r *http.Request) {
	select {
	case next := <-f.invocations:
		w.Header().Set("Lambda-Runtime-Aws-Request-Id", "request")
		w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(next.deadline, 10))
		_, _ = w.Write(next.event)
	case <-r.Context().Done():
	}
}

func (f *Function) finish(w http.ResponseWriter, r *http.Request) {
	if body, err := io.ReadAll(r.Body); err == nil {
		f.replies <- reply{failed: r.PathValue("outcome") == "error", body: body}
	}
	w.WriteHeader(http.StatusAccepted)
}

// Handle is an emulator.Handler. ctx must have a deadline, at which the process is killed.
func (f *Function) Handle(ctx context.Context, event []byte) (response events.KinesisEventResponse, err error) {
	defer context.AfterFunc(ctx, f.Kill)()
	deadline, _ := ctx.Deadline()
	select {
	case f.invocations <- invocation{deadline.UnixMilli(), event}:
	case <-f.exited:
	}
	select {
	case r := <-f.replies:
		if r.failed {
			return response, errors.New(string(r.body))
		}
		err = json.Unmarshal(r.body, &response)
		return response, err
	case <-f.exited:
		return response, ErrExited
	}
}

// Kill ends the process with no warning, and waits for it.
func (f *Function) Kill() {
	_ = f.Process.Kill() // It may have ended already.
	<-f.exited
}
