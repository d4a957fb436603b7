package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sluice/sluice/cli/internal/mend"
	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/redrive"
)

type exportCommand struct {
	filterFlags
	Format string `enum:"jsonl,csv" default:"jsonl" help:"jsonl, or csv for the rows of a job that was sent from a spreadsheet."`
	Output string `short:"o" default:"-" placeholder:"FILE" help:"${output_help}"`
	jsonFlag
	deploymentFlags
}

func (exportCommand) Help() string {
	return `The dead letters stay in the queue. Edit each line's document or text, or each row's cells, and then run
sluice redrive --from FILE. Do not edit rows where _sluiceNeedsChange is no (in JSON, needsChange: false).
Rows that were sent from a file are in that file's order. It exits with 3 if some could not be exported.

Example:

  sluice dlq export --job orders-2026-12 --format csv -o failed.csv --stack sluice`
}

var errNothingToExport = errors.New("nothing to export")

func (c exportCommand) Validate() error {
	if c.Format == "csv" && c.Job == "" {
		return errors.New("--format csv needs --job, whose spreadsheet gives the columns")
	}
	return c.filterFlags.Validate()
}

func (c exportCommand) Run(ctx context.Context) error {
	d, err := c.connect(ctx, deployment.Queue)
	if err != nil {
		return err
	}
	newWriter, err := c.format(ctx, d)
	if err != nil {
		return err
	}
	var result exportResult
	progress := terminal.NewProgress(os.Stderr, "read")
	err = writeFile(c.Output, func(out io.Writer) (err error) {
		write := newWriter(out)
		result.Exported, err = redrive.Export(ctx, queueToRead(d), c.filter(), func(letter dlq.Letter) error {
			progress.Close()
			err := write(letter)
			if err == nil && !report.NeedsChange(letter.Reason, letter.Error) {
				result.NeedNoChange++
			}
			return err
		}, progress.Add)
		if old, _ := os.Stat(c.Output); err == nil && result.Exported.Exported == 0 && old != nil && old.Size() > 0 {
			return errNothingToExport
		}
		return err
	})
	progress.Close()
	if errors.Is(err, errNothingToExport) {
		warn("there is nothing to export, so " + c.Output + " is left as it was")
	} else if err != nil {
		return err
	}
	summary := os.Stdout
	warn(result.Warnings...)
	if c.Output == "-" {
		summary = os.Stderr
	}
	err = show(c.jsonFlag, summary, result, result.print)
	if err == nil && result.Unseen+len(result.Warnings) > 0 {
		return exitFailures
	}
	return err
}

type letterWriter func(dlq.Letter) error

func (c exportCommand) format(ctx context.Context, d *deployment.Deployment) (func(io.Writer) letterWriter, error) {
	if c.Format == "jsonl" {
		return editableLines, nil
	}
	if err := d.Require(deployment.StatusTable); err != nil {
		return nil, err
	}
	header, err := d.Status().Header(ctx, c.Job)
	if err == nil && header.Sheet == nil {
		err = fmt.Errorf("no spreadsheet was sent as job %q, so it has no rows: export it without --format csv", c.Job)
	}
	return func(out io.Writer) letterWriter { return (&mend.Writer{Out: out, Sheet: *header.Sheet}).Write }, err
}

func editableLines(out io.Writer) letterWriter {
	return func(letter dlq.Letter) error {
		line, err := letter.EditableWithAdvice(report.NeedsChange(letter.Reason, letter.Error))
		if err == nil {
			_, err = io.WriteString(out, terminal.SafeJSON(line)+"\n")
		}
		return err
	}
}
