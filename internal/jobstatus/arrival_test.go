package jobstatus_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestFailureSaysWhenItsRecordArrived(t *testing.T) {
	early, failedAt := time.UnixMilli(1798230181938).UTC(), time.UnixMilli(1798239999999).UTC()
	position := record.Position{Stream: "arn:aws:kinesis:::stream/s", Shard: "shardId-0", Sequence: "49", Index: 3, Arrival: early}
	Equal(t, "a letter's", jobstatus.Failure{ID: position.ID(), FailedAt: failedAt}.Arrival(), early)
	Equal(t, "a lost parcel's", jobstatus.Failure{ID: "parcel#ab12#1798230181938#XY", Lost: 2, FailedAt: failedAt}.Arrival(), early)
	Equal(t, "that of an id with no time", jobstatus.Failure{ID: "other", FailedAt: failedAt}.Arrival(), failedAt)
}
