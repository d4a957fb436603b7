package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed mutant/mutant.go
var mutantSource string

// builder compiles the module with breaks in it. It writes only to its scratch directory.
type builder struct{ root, scratch string }

func (b builder) overlay() string { return filepath.Join(b.scratch, "overlay.json") }

func (b builder) goCommand(ctx context.Context, arguments ...string) (string, error) {
	command := exec.CommandContext(ctx, "go", arguments...) //nolint:gosec // The arguments are this program's own.
	command.Dir = b.root
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("go %s: %w\n%s", arguments[0], err, output)
	}
	return strings.TrimSpace(string(output)), err
}

// choose writes the overlay for the first candidates that compile, and returns them. all is in findMutations's order.
func (b builder) choose(ctx context.Context, all, candidates []*mutation, count int, packages []string) ([]*mutation, error) {
	module, err := b.goCommand(ctx, "list", "-m")
	if err != nil {
		return nil, err
	}
	build := []string{"build", "-overlay", b.overlay()}
	for _, directory := range packages {
		build = append(build, "./"+directory)
	}
	for {
		chosen := candidates[:min(count, len(candidates))]
		inOrder := slices.DeleteFunc(slices.Clone(all), func(m *mutation) bool { return !slices.Contains(chosen, m) })
		if err := b.writeOverlay(inOrder, module); err != nil {
			return nil, err
		}
		output, err := b.goCommand(ctx, build...)
		if err == nil {
			return chosen, nil
		}
		compiling := slices.DeleteFunc(slices.Clone(candidates), func(m *mutation) bool {
			return slices.Contains(chosen, m) && m.isBlamedIn(filepath.ToSlash(output))
		})
		if len(compiling) == len(candidates) {
			return nil, err
		}
		candidates = compiling
	}
}

// isBlamedIn also looks at the line after the break, where the compiler misses the return after a dropped panic.
func (m *mutation) isBlamedIn(output string) bool {
	at := func(line int) string { return fmt.Sprintf("%s:%d:", m.file.name, line) }
	return strings.Contains(output, at(m.line)) || strings.Contains(output, at(m.line+1)+"1: missing return")
}

func (b builder) writeOverlay(mutations []*mutation, module string) error {
	byFile := map[*sourceFile][]*mutation{}
	for _, m := range mutations {
		byFile[m.file] = append(byFile[m.file], m)
	}
	texts := map[string]string{"internal/mutant/mutant.go": mutantSource}
	for file, inFile := range byFile {
		texts[file.name] = file.withMutations(inFile, module+"/internal/mutant")
	}
	replace := map[string]string{}
	for name, text := range texts {
		changed := filepath.Join(b.scratch, name)
		replace[filepath.Join(b.root, name)] = changed
		if err := os.MkdirAll(filepath.Dir(changed), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(changed, []byte(text), 0o600); err != nil {
			return err
		}
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return err
	}
	return os.WriteFile(b.overlay(), overlay, 0o600)
}

// testBinary links a package's tests.
func (b builder) testBinary(ctx context.Context, directory string) (string, error) {
	binary := filepath.Join(b.scratch, strings.ReplaceAll(directory, "/", "-")+".test")
	_, err := b.goCommand(ctx, "test", "-c", "-overlay", b.overlay(), "-vet=off", "-ldflags=-s -w", "-o", binary, "./"+directory)
	return binary, err
}
