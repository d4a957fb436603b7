package history

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// Go code that has been replaced exists only in an earlier build of the user's command. That build is started with PlanCommand,
// and answers each line of records on its stdin with a line of their contents. Later releases must keep to this: see docs/formats.md.
const (
	PlanCommand = "plan-records"
	// answerPrefix tells an answer from whatever the user's code prints.
	answerPrefix = "sluice-plan-1 "
)

// greeting is a build's first answer.
type greeting struct {
	Version string `json:"version"`
	Guard   bool   `json:"guard"`
	// DedupeFor is in milliseconds.
	DedupeFor int64 `json:"dedupeFor"`
}

// Serve is the earlier build's side. It returns once in has ended.
func Serve(ctx context.Context, p Pipeline, in io.Reader, out io.Writer) error {
	traits := p.Traits()
	if err := answer(out, greeting{traits.Version, traits.Guard, traits.DedupeFor.Milliseconds()}); err != nil {
		return err
	}
	for requests := jsontext.NewDecoder(in, wire); ; {
		var records []record.Record
		if err := json.UnmarshalDecode(requests, &records, wire); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		contents, err := p.Plan(ctx, records)
		if err == nil {
			err = answer(out, contents)
		}
		if err != nil {
			return err
		}
	}
}

func answer[Value any](out io.Writer, value Value) error {
	text, err := json.Marshal(value, wire)
	if err == nil {
		_, err = fmt.Fprintf(out, "\n%s%s\n", answerPrefix, text)
	}
	return err
}

// Build is an earlier build of the user's command, running as a process of its own. It must be closed.
type Build struct {
	process *exec.Cmd
	traits  transform.Traits

	mu       sync.Mutex // guards the pipes
	requests io.WriteCloser
	answers  *bufio.Reader
}

// StartBuild starts a program with its pipeline file, which may be empty. The program's stderr is this process's.
func StartBuild(ctx context.Context, program, pipelineFile string) (*Build, error) {
	b := &Build{process: exec.CommandContext(ctx, program, PlanCommand, "--pipeline="+pipelineFile)} //nolint:gosec // The user names it.
	b.process.Stderr = os.Stderr
	answers, err := b.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	b.answers = bufio.NewReader(answers)
	b.requests, err = b.process.StdinPipe()
	if err == nil {
		err = b.process.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", program, err)
	}
	hello, err := receive[greeting](b)
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("%w; it must be your own command, which calls cli.Main. If it is older than sluice replay, "+
			"build that same commit of your code again with this release of Sluice", err)
	}
	dedupeFor := time.Duration(hello.DedupeFor) * time.Millisecond
	b.traits = transform.Traits{Version: hello.Version, Guard: hello.Guard, DedupeFor: dedupeFor, Code: true}
	return b, nil
}

// Traits has only what reading the stream needs.
func (b *Build) Traits() transform.Traits { return b.traits }

// Plan asks the process.
func (b *Build) Plan(_ context.Context, records []record.Record) ([]Contents, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := json.MarshalWrite(b.requests, records, wire); err != nil {
		return nil, fmt.Errorf("writing to %s: %w", b.process.Path, err)
	}
	return receive[[]Contents](b)
}

func receive[Value any](b *Build) (value Value, _ error) {
	for {
		line, err := b.answers.ReadBytes('\n')
		if text, isAnswer := bytes.CutPrefix(line, []byte(answerPrefix)); isAnswer && err == nil {
			return value, json.Unmarshal(text, &value, wire)
		}
		if err != nil {
			return value, fmt.Errorf("%s has ended without an answer", b.process.Path)
		}
	}
}

// Close ends the process.
func (b *Build) Close() {
	_ = b.process.Process.Kill() // It has nothing to finish.
	_ = b.process.Wait()
}
