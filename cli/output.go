package cli

import (
	"bufio"
	"cmp"
	"io"
	"iter"
	"os"

	"github.com/sluice/sluice/cli/internal/terminal"
)

type jsonFlag struct {
	JSON bool `name:"json" help:"Write the result as JSON."`
}

// show writes a result as JSON if that was asked for, and otherwise as text.
func show[Result any](f jsonFlag, out io.Writer, result Result, text func(*terminal.Page)) error {
	if f.JSON {
		return terminal.WriteJSON(out, result)
	}
	page := &terminal.Page{Out: out}
	text(page)
	return page.Err
}

// showWithList is show for a result with a list that may not fit in memory. In JSON, the list is the result's last member.
func showWithList[Result, Entry any](
	f jsonFlag, out io.Writer, result Result, name string, list iter.Seq2[Entry, error], text func(*terminal.Page, Result, iter.Seq[Entry]),
) (err error) {
	var listErr error
	entries := func(yield func(Entry) bool) {
		for entry, err := range list {
			listErr = err
			if err != nil || !yield(entry) {
				return
			}
		}
	}
	buffered := bufio.NewWriter(out)
	if f.JSON {
		err = terminal.WriteJSONWithList(buffered, result, name, entries)
	} else {
		text(&terminal.Page{Out: buffered}, result, entries)
	}
	flushErr := buffered.Flush()
	return cmp.Or(listErr, err, flushErr)
}

func warn(warnings ...string) {
	for _, warning := range warnings {
		stderr().Line("Warning: %s.", warning)
	}
}

func stderr() *terminal.Page { return &terminal.Page{Out: os.Stderr} }
