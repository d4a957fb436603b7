package cli

import (
	"context"
	"strings"

	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
)

// inputFlags name a file of records.
type inputFlags struct {
	File string `arg:"" help:"${file_help}"`
	recordFlags
}

// recordFlags say how a file has its records.
type recordFlags struct {
	input.Options
	Base64 bool `name:"base64" group:"File" help:"Each line is one record in base64, as for binary records."`
}

func (f recordFlags) opener(p *pipeline.Pipeline) input.Records {
	return input.Records{Options: f.Options, Format: p.Format(), Base64: f.Base64}
}

const rowsBecomeJSON = "with --columns, the rows are turned into JSON first, as sluice send does; " +
	"if your producer puts plain rows on the stream, they fail unless the pipeline has format: csv or tsv, with columns"

// openForTrial is for a command that shows what the stream would do with the file's records.
func (f inputFlags) openForTrial(ctx context.Context, p *pipeline.Pipeline) (input.File, error) {
	file, err := openFile(ctx, f.File, f.opener(p), record.MaxLineBytes)
	if err == nil && len(f.Columns) > 0 && !strings.HasSuffix(strings.ToLower(f.File), ".xlsx") {
		warn(rowsBecomeJSON)
		file.Warnings = append(file.Warnings, rowsBecomeJSON)
	}
	return file, err
}

func openFile(ctx context.Context, name string, opener input.Opener, limit int) (input.File, error) {
	source, err := input.Locate(ctx, name)
	if err != nil {
		return input.File{}, err
	}
	return source.Open(ctx, opener, limit, warn)
}
