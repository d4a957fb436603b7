package consumer

import (
	"errors"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// A batch logs this many failures one by one, and the rest as counts of this many causes.
const loggedFailures, loggedCauses = 20, 10

type failureLog struct {
	count    int
	unlogged map[string]int // by cause
}

// logFailure is called once a failure is counted, so a replay does not log it again.
func (b *batch) logFailure(letter dlq.Letter) {
	log := &b.failures
	if log.count++; log.count <= loggedFailures {
		b.Log.Warn("dead letter", "id", letter.ID, "job", letter.Job, "reason", letter.Reason, "error", cause.Redact(letter.Error), "attempts", letter.Attempts)
		return
	}
	if log.unlogged == nil {
		log.unlogged = map[string]int{}
	}
	why := letter.Reason + ": " + cause.Of(letter.Error)
	if log.unlogged[why] == 0 && len(log.unlogged) >= loggedCauses {
		why = "other causes"
	}
	log.unlogged[why]++
}

func (b *batch) logPacing(report apply.Report) {
	if len(report.HotKeys) > 0 {
		b.Log.Info("throttled", "hottestKeys", report.HotKeys, "tablePace", report.TablePace)
	}
}

func (b *batch) logEnd(handedBack []record.Record) {
	if more := b.failures.count - loggedFailures; more > 0 {
		b.Log.Warn("more dead letters", "count", more, "causes", b.failures.unlogged)
	}
	if len(handedBack) == 0 {
		return
	}
	err, first := b.summary.Cause, handedBack[0].Position
	log := b.Log.With("records", len(handedBack), "shard", first.Shard, "from", first.Sequence, "error", cause.Redact(retry.Message(err)))
	switch {
	case retry.Classify(err) == retry.Deployment:
		log.Error("handed back: the deployment is at fault", "remedy", retry.Remedy(err))
	case errors.Is(err, retry.ErrOutOfTime):
		log.Info("handed back: out of time")
	default:
		log.Error("handed back: a dependency is failing")
	}
}
