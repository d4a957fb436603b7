package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/tools/mutate/mutant"
)

// test is one top-level test, and what it did with no break switched on.
type test struct {
	directory, binary, name string
	takes                   time.Duration
	reaches                 map[int]bool
}

// survey runs each of a package's tests with no break, and returns those that pass, the quickest first.
func (b builder) survey(ctx context.Context, directory string) ([]test, error) {
	if files, _ := filepath.Glob(filepath.Join(b.root, directory, "*_test.go")); len(files) == 0 {
		return nil, nil
	}
	binary, err := b.testBinary(ctx, directory)
	if err != nil {
		return nil, err
	}
	list := exec.CommandContext(ctx, binary, "-test.list=^(Test|Fuzz|Example)") //nolint:gosec // It has just been built.
	list.Dir = filepath.Join(b.root, directory)
	names, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("listing the tests of %s: %w", directory, err)
	}
	var tests []test
	began := time.Now()
	for name := range strings.FieldsSeq(string(names)) {
		t, started := test{directory: list.Dir, binary: binary, name: name}, time.Now()
		result, err := t.run(ctx, 0, time.Hour)
		if err != nil {
			return nil, err
		}
		if result.failure != "" {
			log.Printf("%s: %s %s with no break, so it is left out", directory, name, result.failure)
			continue
		}
		t.takes, t.reaches = time.Since(started), result.reached
		tests = append(tests, t)
	}
	log.Printf("%s: %d tests pass with no break, in %.1f s", directory, len(tests), time.Since(began).Seconds())
	slices.SortFunc(tests, func(a, b test) int { return cmp.Compare(a.takes, b.takes) })
	return tests, nil
}

type testResult struct {
	// failure is empty if the test passed.
	failure string
	reached map[int]bool
}

// run runs the test with one break switched on, or with none if number is zero.
func (t test) run(ctx context.Context, number int, timeout time.Duration) (testResult, error) {
	limited, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	// Only this kind of verbosity reports a parallel subtest's failure at once. -failfast alone would wait for its siblings.
	arguments := []string{"-test.run=^" + t.name + "$", "-test.failfast", "-test.v=test2json"}
	command := exec.CommandContext(limited, t.binary, arguments...) //nolint:gosec // survey has built it.
	command.Dir, command.Env = t.directory, append(os.Environ(), fmt.Sprint(mutant.Variable, "=", number))
	output, err := command.StdoutPipe()
	if err != nil {
		return testResult{}, err
	}
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		return testResult{}, err
	}
	reached, failed := readUntilFailure(output)
	if failed {
		stop()
	}
	result, exit := testResult{reached: reached}, command.Wait()
	switch {
	case exit == nil && !failed:
	case errors.Is(limited.Err(), context.DeadlineExceeded):
		result.failure = "times out"
	default:
		result.failure = "fails"
	}
	return result, ctx.Err()
}

func readUntilFailure(output io.Reader) (reached map[int]bool, failed bool) {
	const failure = "\x16--- FAIL"
	reached = map[int]bool{}
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if err != nil || strings.HasPrefix(line, failure) {
			return reached, err == nil
		}
		var number int
		if _, err := fmt.Sscanf(line, mutant.Reached, &number); err == nil {
			reached[number] = true
		}
	}
}
