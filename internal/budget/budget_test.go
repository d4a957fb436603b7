package budget_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/budget"
)

func TestStepEndsInTimeForThoseAfterIt(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		share      budget.Share
		left, want time.Duration
	}{
		"work in a minute":            {budget.Work, time.Minute, 50 * time.Second},
		"work in Lambda's longest":    {budget.Work, 15 * time.Minute, 890 * time.Second},
		"work in a short invocation":  {budget.Work, 4 * time.Second, 3 * time.Second},
		"bookkeeping in a minute":     {budget.Bookkeeping, time.Minute, 59_500 * ms},
		"bookkeeping in a short one":  {budget.Bookkeeping, 4 * time.Second, 3800 * ms},
		"claims, which have no bound": {budget.Claims, 10 * time.Minute, 5 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			invocation, cancel := context.WithTimeout(t.Context(), test.left)
			defer cancel()
			started := time.Now()
			step, stop := test.share.Of(invocation)
			defer stop()
			<-step.Done()
			if took := time.Since(started); took != test.want || invocation.Err() != nil {
				t.Errorf("%s ends after %s, want %s; the invocation's error is %v", name, took, test.want, invocation.Err())
			}
		})
	}
}

func TestEachStageEndsBeforeTheNext(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, 10 * time.Second, time.Minute, 15 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			for _, stages := range [][]budget.Share{
				{budget.EarlyRead, budget.Work, budget.Bookkeeping, budget.ReturningParcel}, {budget.Decoding, budget.Calls},
			} {
				last := time.Now()
				for i, share := range stages {
					end, _ := share.Deadline(ctx)
					if !end.After(last) || time.Until(end) >= timeout {
						t.Errorf("of %s, stage %d ends after %s, and the one before after %s", timeout, i, time.Until(end), time.Until(last))
					}
					last = end
				}
			}
		})
	}
}

func TestWithoutADeadlineAStepEndsOnlyWhenItIsStopped(t *testing.T) {
	step, stop := budget.Work.Of(t.Context())
	_, shareEnds := budget.Work.Deadline(t.Context())
	if _, stepEnds := step.Deadline(); shareEnds || stepEnds {
		t.Errorf("the share has a deadline: %t; the step has one: %t", shareEnds, stepEnds)
	}
	stop()
	if step.Err() == nil {
		t.Error("the step goes on after it was stopped")
	}
}
