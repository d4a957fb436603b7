package exampletest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// asCommand is the variable that makes a test's binary act as its example's command, which saves building that.
const asCommand = "SLUICE_EXAMPLE_AS_COMMAND"

var (
	fence      = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	folderLink = regexp.MustCompile(`\]\(\.\./examples/([\w-]+)\)`)
)

// Main is the TestMain of a package that calls [Example.CheckCommand]. command is the program that the page runs.
func Main(m *testing.M, command func()) {
	if os.Getenv(asCommand) != "" {
		command()
		return
	}
	m.Run()
}

// Example is what the page shows of one folder under examples.
type Example struct {
	Folder string
	// Snippet is part of the folder's Source, which is pipeline.yaml or main.go.
	Source, Snippet string
	// Command is run in the repository's root, and prints Output on stdout.
	Command, Output string
}

// Page reads docs/patterns.md. Each example there is a link to its folder, a snippet, and a console block, in that order.
// Any other code block fails the test, because nothing would check it.
func Page(t *testing.T) (examples []Example) {
	t.Helper()
	page := readFile(t, "docs", "patterns.md")
	blocks := fence.FindAllStringSubmatchIndex(page, -1)
	if len(blocks) == 0 || len(blocks)%2 != 0 {
		t.Fatalf("the page has %d code blocks, want a snippet and a console block for each example", len(blocks))
	}
	language := func(block []int) string { return page[block[2]:block[3]] }
	text := func(block []int) string { return page[block[4]:block[5]] }
	for i := 0; i < len(blocks); i += 2 {
		snippet, console := blocks[i], blocks[i+1]
		links := folderLink.FindAllStringSubmatch(page[:snippet[0]], -1)
		source := map[string]string{"yaml": "pipeline.yaml", "go": "main.go"}[language(snippet)]
		if len(links) == 0 || source == "" || language(console) != "console" {
			t.Fatalf("this block needs a link to its folder before it, and a console block after it:\n%s", text(snippet))
		}
		command, output, _ := strings.Cut(strings.ReplaceAll(text(console), "\\\n", ""), "\n")
		examples = append(examples, Example{
			Folder: links[len(links)-1][1], Source: source, Snippet: text(snippet), Command: command, Output: output,
		})
	}
	return examples
}

// OnPage finds the folder's example.
func OnPage(t *testing.T, folder string) Example {
	t.Helper()
	for _, example := range Page(t) {
		if example.Folder == folder {
			return example
		}
	}
	t.Fatalf("the page does not show examples/%s", folder)
	return Example{}
}

// CheckSnippet fails the test if the example's source does not have the snippet.
func (e Example) CheckSnippet(t *testing.T) {
	t.Helper()
	if !strings.Contains(readFile(t, "examples", e.Folder, e.Source), e.Snippet) {
		t.Errorf("examples/%s/%s does not have what the page shows:\n%s", e.Folder, e.Source, e.Snippet)
	}
}

// CheckCommand runs the page's command, and compares its output. program is the package whose main was given to [Main].
func (e Example) CheckCommand(t *testing.T, program string) {
	t.Helper()
	arguments, found := strings.CutPrefix(e.Command, "$ go run "+program+" ")
	if !found {
		t.Fatalf("the page's command does not run %s: %s", program, e.Command)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), self, strings.Fields(arguments)...) //nolint:gosec // It is the test's own binary.
	command.Dir, command.Stderr = root(t), &stderr
	command.Env = []string{asCommand + "=1"} // A developer's own variables must not change the result.
	output, err := command.Output()
	if err != nil || strings.Contains(strings.ToLower(stderr.String()), "warning") {
		t.Fatalf("%s: %v\n%s", e.Command, err, &stderr)
	}
	if difference := cmp.Diff(e.Output, string(output)); difference != "" {
		t.Errorf("%s (-page +got):\n%s", e.Command, difference)
	}
}

func readFile(t *testing.T, pathFromRoot ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(root(t), filepath.Join(pathFromRoot...)))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

// root is the nearest folder above the test's that has a go.mod.
func root(t *testing.T) string {
	t.Helper()
	folder, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
	}
	t.Fatal("no folder above the test's has a go.mod")
	return ""
}
