package jobstatus

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/statustable"
)

// jobSum adds up the items of one job.
type jobSum struct {
	sum Status
	// ahead is how far each shard's "reached" lies beyond its counts. It is negative once they have passed it.
	ahead map[string]int64
}

func newJobSum(job string) *jobSum { return &jobSum{sum: Status{Job: job}, ahead: map[string]int64{}} }

func (j *jobSum) empty() bool { return len(j.ahead) == 0 }

func (j *jobSum) add(stored item.Item) {
	s := &j.sum
	if total, declared := stored["total"]; declared {
		s.Total = aws.Int64(statustable.Integer(total))
	}
	s.Succeeded += statustable.Integer(stored["succeeded"])
	s.Failed += statustable.Integer(stored["failed"])
	for why, attribute := range skipAttributes {
		*s.Skipped.of(why) += statustable.Integer(stored[attribute])
	}
	if at := statustable.Instant(item.Text(stored["updatedAt"])); at.After(s.UpdatedAt) {
		s.UpdatedAt = at
	}
	// A shard whose counts have spilled has two items. The header has no shard key, and adds nothing.
	_, shardKey, _ := strings.Cut(item.Text(stored["sk"]), "#")
	j.ahead[shardKey] += statustable.Integer(stored["reached"]) - countedIn(stored)
}

// status lets only the counts end a job. Until they do, Processed stays below the total.
func (j *jobSum) status() Status {
	s := j.sum
	counted := s.Succeeded + s.Failed
	switch {
	case s.Total == nil || counted < *s.Total:
		s.State = Running
		for _, documents := range j.ahead {
			s.UnderWay += max(documents, 0)
		}
		if s.Total != nil {
			s.UnderWay = min(s.UnderWay, *s.Total-counted-1)
		}
	case s.Failed > 0:
		s.State = CompletedWithFailures
	default:
		s.State = Completed
	}
	s.Processed = counted + s.UnderWay
	return s
}
