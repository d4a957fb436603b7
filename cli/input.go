package cli

import (
	"context"

	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/internal/record"
)

// inputFlags name a file of records.
type inputFlags struct {
	File string `arg:"" help:"${file_help}"`
	input.Options
}

func (f inputFlags) open(ctx context.Context) (input.File, error) {
	return openFile(ctx, f.File, f.Options, record.MaxLineBytes)
}

func openFile(ctx context.Context, name string, options input.Options, limit int) (input.File, error) {
	source, err := input.Locate(ctx, name)
	if err != nil {
		return input.File{}, err
	}
	file, err := source.Open(ctx, options, limit)
	warn(file.Warnings...)
	return file, err
}
