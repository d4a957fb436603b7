package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/internal/preload"
)

// itemFlags name the files of items that a trial's tables start with.
type itemFlags struct {
	Items      []string `sep:"none" placeholder:"FILE" help:"${items_help}"`
	TableItems []string `sep:"none" placeholder:"TABLE=FILE" help:"The items that another table starts with. It can be repeated."`
}

// itemFiles gives each table's files. The deployment's own table has the empty name.
func (f itemFlags) itemFiles() (map[string][]string, error) {
	files := map[string][]string{"": f.Items}
	for _, given := range f.TableItems {
		table, file, _ := strings.Cut(given, "=")
		if table == "" || file == "" {
			return nil, fmt.Errorf("--table-items %q is not a table and a file, such as totals=totals.jsonl", given)
		}
		files[table] = append(files[table], file)
	}
	return files, nil
}

// readItems prints its warnings, and returns them too. records names the command's own input, if it has one.
func (f itemFlags) readItems(ctx context.Context, records string, keys check.Keys) (_ preload.Tables, warnings []string, _ error) {
	files, err := f.itemFiles()
	if err != nil {
		return nil, nil, err
	}
	tables, stdinTaken := preload.Tables{}, records == "-"
	for _, table := range slices.Sorted(maps.Keys(files)) {
		for _, name := range files[table] {
			if name == "-" && stdinTaken {
				return nil, nil, errors.New("only one of the records and the items can come from stdin")
			}
			stdinTaken = stdinTaken || name == "-"
			items, ofFile, err := readItemFile(ctx, name, func(column string) bool { return keys.Has(table, column) })
			if err != nil {
				return nil, nil, fmt.Errorf("reading the items: %w", withoutFileFlags(err))
			}
			tables[table], warnings = append(tables[table], items...), append(warnings, ofFile...)
		}
	}
	return tables, warnings, nil
}

func readItemFile(ctx context.Context, name string, isKey func(string) bool) (_ []preload.Item, warnings []string, _ error) {
	file, err := openFile(ctx, name, input.Options{}, input.MaxItemBytes)
	if err != nil {
		return nil, nil, err
	}
	items, err := file.Items(name)
	if err != nil {
		return nil, nil, err
	}
	warning := input.NumbersAsText(items, isKey)
	if len(items) == 0 {
		warning = "it contains no items"
	}
	if warning != "" {
		warn(name + ": " + warning)
		file.Warnings = append(file.Warnings, name+": "+warning)
	}
	return items, file.Warnings, nil
}

// withoutFileFlags corrects a reader's advice, which may name a flag such as --encoding.
func withoutFileFlags(err error) error {
	if !strings.Contains(err.Error(), " --") {
		return err
	}
	return fmt.Errorf("%w. But such flags are only for the records: save the items in UTF-8, as JSON or with one header row", err)
}
