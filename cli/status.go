package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/jobstatus"
)

type statusCommand struct {
	Job     string        `arg:"" optional:"" help:"The job's id. Without it, recent jobs are listed."`
	Total   *int64        `placeholder:"N" help:"Declare the total of a job that other producers send."`
	Wait    bool          `help:"Follow the job until it ends."`
	Timeout time.Duration `placeholder:"D" help:"Give up waiting after this long, such as 90s or 10m."`
	Limit   uint16        `default:"20" help:"How many jobs to list."`
	jsonFlag
	deploymentFlags
}

func (statusCommand) Help() string {
	return `With --wait it exits with 0 for completed, 3 for completed with failures and 4 for timed out.

Example:

  sluice status orders-2026-12 --wait --timeout 10m --stack sluice`
}

func (c statusCommand) Validate() error {
	switch {
	case c.Job == "" && (c.Wait || c.Total != nil):
		return errors.New("--wait and --total need a job's id")
	case c.Timeout != 0 && !c.Wait:
		return errors.New("--timeout needs --wait")
	case aws.ToInt64(c.Total) < 0 || c.Timeout < 0:
		return errors.New("--total and --timeout cannot be negative")
	}
	return nil
}

func (c statusCommand) Run(ctx context.Context) error {
	d, err := c.connect(ctx, deployment.StatusTable)
	if err != nil {
		return err
	}
	table := d.Status()
	if c.Job == "" {
		return c.list(ctx, table)
	}
	if c.Total != nil {
		if err := table.Declare(ctx, c.Job, *c.Total); err != nil {
			return err
		}
	}
	if c.Wait {
		return c.follow(ctx, table)
	}
	status, err := table.Status(ctx, c.Job)
	if err != nil {
		return err
	}
	return c.show(status)
}

func (c statusCommand) show(status jobstatus.Status) error {
	return show(c.jsonFlag, os.Stdout, status, func(page *terminal.Page) {
		report.PrintStatus(page, status)
		if stalled := status.StalledFor(); stalled > 0 {
			page.Line("It has not moved for %s. Look at the worker's log and alarms, and at sluice redrive --dry-run.", stalled)
		}
		if status.Failed > 0 {
			page.Line("See why with: sluice report %s", terminal.Quote(status.Job))
		}
	})
}

func (c statusCommand) follow(ctx context.Context, table *jobstatus.Table) error {
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	progress := terminal.NewProgress(os.Stderr, "processed")
	status, err := table.Wait(ctx, c.Job, func(s jobstatus.Status) { progress.Set("processed"+stall(s), s.Processed, aws.ToInt64(s.Total)) })
	progress.Close()
	timedOut := err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)
	if err == nil || timedOut {
		err = c.show(status)
	}
	switch {
	case err != nil:
		return err
	case timedOut && status.UpdatedAt.IsZero():
		stderr().Line("sluice: timed out after %s, and the job has not been seen", c.Timeout)
		return exitTimeout
	case timedOut:
		stderr().Line("sluice: timed out after %s; the job has not moved for %s", c.Timeout, time.Since(status.UpdatedAt).Round(time.Second))
		return exitTimeout
	case status.State == jobstatus.CompletedWithFailures:
		return exitFailures
	}
	return nil
}

func stall(s jobstatus.Status) string {
	if stalled := s.StalledFor(); stalled > 0 {
		return fmt.Sprintf(" (not moved for %s)", stalled)
	}
	return ""
}

func (c statusCommand) list(ctx context.Context, table *jobstatus.Table) error {
	jobs, err := table.Recent(ctx)
	if err != nil {
		return err
	}
	if all := len(jobs); all > int(c.Limit) {
		jobs = jobs[:c.Limit]
		defer stderr().Line("These are the last %s of %s; --limit shows more.", terminal.Count(len(jobs)), terminal.Some(all, "job"))
	}
	return show(c.jsonFlag, os.Stdout, jobs, func(page *terminal.Page) { printJobs(page, jobs) })
}

// printJobs writes a table of jobs. It has columns for skipped documents only if some job has any.
func printJobs(page *terminal.Page, jobs []jobstatus.Status) {
	if len(jobs) == 0 {
		page.Line("No jobs in the last 30 days.")
		return
	}
	anySkips := slices.ContainsFunc(jobs, func(s jobstatus.Status) bool { return s.Skipped != jobstatus.Skips{} })
	header := []string{"JOB", "STATE", "PROCESSED", "TOTAL", "FAILED"}
	if anySkips {
		header = append(header, "UNMATCHED", "MISSED", "DUPLICATES", "BY RULE")
	}
	header = append(header, "UPDATED")
	columns := tabwriter.NewWriter(page.Out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(columns, strings.Join(header, "\t")) // Flush reports the error.
	for _, s := range jobs {
		total := "-"
		if s.Total != nil {
			total = terminal.Count(*s.Total)
		}
		cells := []string{terminal.Safe(s.Job), string(s.State), terminal.Count(s.Processed), total, terminal.Count(s.Failed)}
		if anySkips {
			for _, documents := range []int64{s.Skipped.Unmatched, s.Skipped.Missed, s.Skipped.Duplicates, s.Skipped.ByRule} {
				cells = append(cells, terminal.Count(documents))
			}
		}
		cells = append(cells, s.UpdatedAt.Format(time.RFC3339)+stall(s))
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	page.Err = columns.Flush()
}
