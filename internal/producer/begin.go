package producer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
)

// resumableFor is how long a send can be resumed. It must end before the worker forgets which aggregates it has seen.
const resumableFor = jobstatus.Lifetime - 48*time.Hour

// ErrCutShort means that a job's latest send has not ended, and can be resumed.
var ErrCutShort = errors.New("its send was cut short, or still runs")

// errSentBefore means that the send to be resumed has ended.
var errSentBefore = errors.New("all was sent before")

// begin gives the send its id and its plan: new ones, or those of the send that it resumes.
func (s *send) begin(ctx context.Context) error {
	if err := record.CheckJob(s.Job); err != nil {
		return err
	}
	if obstacle := s.Unresumable(); s.Resume && obstacle != nil {
		return fmt.Errorf("the send cannot be resumed exactly: %w", obstacle)
	}
	status, err := s.Status.Status(ctx, s.Job)
	if errors.Is(err, jobstatus.ErrNoJob) {
		return s.beginAnew(ctx, 0, nil)
	}
	if err != nil {
		return err
	}
	latest, err := s.Status.Header(ctx, s.Job)
	if err != nil {
		return err
	}
	unfinished := latest.Sender != ""
	switch {
	case s.Resume && unfinished:
		s.id = latest.Sender
		return s.adopt(latest.Plan)
	case s.Resume && latest.Plan != nil && latest.Plan.File == s.Fingerprint.File:
		s.result.Total, s.result.SentBefore = status.Total, aws.ToInt64(status.Total)-latest.Plan.Earlier
		return errSentBefore
	case !s.Reuse && unfinished && latest.Plan != nil:
		return fmt.Errorf("%w: %q; %w", jobstatus.ErrJobExists, s.Job, ErrCutShort)
	case !s.Reuse:
		return fmt.Errorf("%w: %q", jobstatus.ErrJobExists, s.Job)
	case unfinished && s.Warn != nil:
		s.Warn("the job's last send was cut short, or still runs: " +
			"records that it sent count twice if this file has them too, and the job's total leaves out those that the worker has not processed yet")
	}
	return s.beginAnew(ctx, max(aws.ToInt64(status.Total), status.Succeeded+status.Failed), latest.Sheet)
}

func (s *send) beginAnew(ctx context.Context, earlier int64, earlierSheet *jobstatus.Sheet) error {
	lanes, err := s.planLanes(ctx)
	if err != nil {
		return err
	}
	s.id = rand.Text()
	s.plan = jobstatus.Plan{
		File:      s.Fingerprint.File,
		Settings:  s.Fingerprint.settingsWith(s.documentsPerCall()),
		StartedAt: time.Now().UTC(),
		Earlier:   earlier,
		Lanes:     lanes,

		DocumentsPerCall: s.documentsPerCall(),
	}
	header := jobstatus.Header{Sender: s.id, Sheet: widen(earlierSheet, s.Sheet)}
	if s.resumable() {
		header.Plan = &s.plan
	}
	return s.Status.Begin(ctx, s.Job, header, s.Reuse)
}

func (s *send) adopt(plan *jobstatus.Plan) error {
	switch {
	case plan == nil:
		return errors.New("the job's send cannot be resumed: it read a pipe, made no aggregates, or ran under an older release")
	case plan.File != s.Fingerprint.File:
		return errors.New("the file has changed since the job's send began: resume with the file as it was")
	case plan.Settings != s.Fingerprint.settingsWith(plan.DocumentsPerCall):
		return errors.New("the pipeline or the flags have changed since the job's send began: resume with them as they were")
	case time.Since(plan.StartedAt) > resumableFor:
		return fmt.Errorf("the job's send began more than %.0f days ago, so it cannot be resumed: "+
			"the worker may no longer know which of its records arrived",
			resumableFor.Hours()/24)
	}
	s.plan = *plan
	s.warnOfUnevenRate()
	return nil
}

// widen adds a spreadsheet's columns to those that the job has.
func widen(earlier, added *jobstatus.Sheet) *jobstatus.Sheet {
	if earlier == nil {
		return added
	}
	if added != nil {
		for _, column := range added.Columns {
			if !slices.Contains(earlier.Columns, column) {
				earlier.Columns = append(earlier.Columns, column)
			}
		}
	}
	return earlier
}
