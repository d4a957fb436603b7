package consumer

import (
	"context"
	"errors"
	"log/slog"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

// A batch logs this many failures one by one, and the rest as totals for this many causes.
const loggedFailures, loggedCauses = 20, 10

// batchLog is the log of one invocation.
type batchLog struct {
	out      *slog.Logger
	failures int
	unlogged map[string]int // by cause
}

func newBatchLog(ctx context.Context, out *slog.Logger) *batchLog {
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		out = out.With("requestId", invocation.AwsRequestID)
	}
	return &batchLog{out: out, unlogged: map[string]int{}}
}

// failure is called once a failure is counted, so a redelivery does not log it again.
func (l *batchLog) failure(letter dlq.Letter) {
	l.failures++
	if l.failures <= loggedFailures {
		l.out.Warn("dead letter", "id", letter.ID, "job", letter.Job, "reason", letter.Reason,
			"error", cause.Redact(letter.Error), "attempts", letter.Attempts)
		return
	}
	why := letter.Reason + ": " + cause.Of(letter.Error)
	if l.unlogged[why] == 0 && len(l.unlogged) >= loggedCauses {
		why = "other causes"
	}
	l.unlogged[why]++
}

func (l *batchLog) doubt(doubt change.Doubt) {
	l.out.Warn("an item may be wrong", "table", doubt.Table, "key", doubt.Key.String(), "why", doubt.Why)
}

func (l *batchLog) pacing(report apply.Report) {
	for _, table := range report.Tables {
		if table.Throttles > 0 {
			l.out.Info("throttled", "throttles", table.Throttles,
				"hottestKeys", append([]writer.HotKey{}, table.HotKeys...), "tablePace", table.TablePace, "table", table.Table)
		}
	}
}

func (l *batchLog) waiting(outage retry.Outage) {
	log := l.out.With("dependency", outage.Dependency, "since", outage.Since, "error", cause.Redact(outage.Cause))
	if outage.Dependency == apply.DrainDependency {
		log = log.With("remedy", "the shard waits until parked documents are written. "+
			"sluice doctor checks the parking queue; if it was purged, run sluice write-off --parcels")
	}
	log.Warn("waiting for a dependency")
}

func (l *batchLog) stalledBehind(parcel, first string) {
	l.out.Warn("a parcel waits for an earlier one that may be lost", "parcel", parcel, "follows", first,
		"remedy", "if the parking queue was purged, run sluice write-off --parcels --before TIME")
}

func (l *batchLog) positionsUnknown(at record.Position, why error) {
	l.out.Warn("some documents of a record may be skipped, or written out of order", "shard", at.Shard, "sequenceNumber", at.Sequence,
		"why", why.Error())
}

func (l *batchLog) unstored(err error) {
	l.out.Warn("the start of an outage was not stored, so the wait may last longer than retry.hold", "error", retry.Message(err))
}

func (l *batchLog) notParked(err error) {
	l.out.Error("the parking queue failed, so the shard waits for its hot key", "error", retry.Message(err), "remedy", retry.Remedy(err))
}

func (l *batchLog) end(handedBack []record.Record, err error) {
	l.moreFailures()
	if len(handedBack) > 0 {
		first := handedBack[0].Position
		logHandedBack(l.out.With("records", len(handedBack), "shard", first.Shard, "from", first.Sequence), err)
	}
}

func (l *batchLog) endDrain(parcel string, err error) {
	l.moreFailures()
	switch notYet, waits := errors.AsType[*notYetError](err); {
	case waits:
		l.out.Debug("handed back: it is not the parcel's turn", "parcel", parcel, "why", notYet.why)
	case errors.Is(err, parking.ErrNotParcel):
		l.out.Error("a message in the parking queue cannot be read, and stays there", "error", cause.Redact(err.Error()))
	case errors.Is(err, ledger.ErrMarkMoved):
		l.out.Info("handed back: another worker has the parcel", "parcel", parcel)
	case err != nil:
		logHandedBack(l.out.With("parcel", parcel), err)
	}
}

func (l *batchLog) moreFailures() {
	if more := l.failures - loggedFailures; more > 0 {
		l.out.Warn("more dead letters", "count", more, "causes", l.unlogged)
	}
}

func logHandedBack(log *slog.Logger, err error) {
	log = log.With("error", cause.Redact(retry.Message(err)))
	switch _, down := errors.AsType[*retry.Outage](err); {
	case retry.Classify(err) == retry.Deployment:
		log.Error("handed back: the deployment is at fault", "remedy", retry.Remedy(err))
	case errors.Is(err, retry.ErrOutOfTime) && !down:
		log.Info("handed back: out of time")
	default:
		log.Error("handed back: a dependency is failing")
	}
}
