package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/statustable"
)

// This file stores how fast parked documents are written. Only sluice top reads it, so a note that is lost does no harm.
//
// The marks cannot tell: a drain may commit only once in 50 s, and its last commit deletes its mark. So all drains add the write
// units that they have used to one item for each period of time, under a digest of their hot key.

// DrainPeriod is the time that one item covers.
const DrainPeriod = 5 * time.Second

const (
	averagedPeriods = 2
	// notesArriveIn is how long a reader waits for the notes that are sent at a period's end.
	notesArriveIn   = time.Second
	drainedLifetime = time.Hour
)

func (s Store) drainedKey(period time.Time) item.Item {
	return statustable.Key("drained#"+s.Target, fmt.Sprintf("%011d", period.Unix()))
}

func keyDigest(table, index, key string) string {
	return shortDigest(fmt.Sprintf("%q %q %q", table, index, key))
}

func drainedAttribute(table, index, key string) string { return "key#" + keyDigest(table, index, key) }

// NoteDrained adds to the write units that a key's drains have used in the period that starts at a time. It makes one attempt.
func (s Store) NoteDrained(ctx context.Context, hot HotKey, period time.Time, units int) error {
	ctx, cancel := context.WithTimeout(ctx, notesArriveIn)
	defer cancel()
	// The write takes no part in the table's pace: a commit must not wait behind it.
	_, err := s.Jobs.Client.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: &s.Jobs.Name, Key: s.drainedKey(period),
		UpdateExpression:         new("ADD #key :units SET expiresAt = :expiry, #format = :format"),
		ExpressionAttributeNames: map[string]string{"#key": drainedAttribute(hot.Table, hot.Index, hot.Key), "#format": "format"},
		ExpressionAttributeValues: item.Item{
			":units": statustable.Number(units), ":expiry": statustable.Expiry(drainedLifetime), ":format": statustable.Number(statustable.Format),
		},
	})
	return s.Jobs.Failed("writing", err)
}

// Drained is what drains have noted in the last whole periods.
type Drained struct{ periods []item.Item }

// Drained reads the last whole periods.
func (s Store) Drained(ctx context.Context) (Drained, error) {
	var d Drained
	end := time.Now().Add(-notesArriveIn).Truncate(DrainPeriod)
	for back := range time.Duration(averagedPeriods) {
		period, err := s.Jobs.Get(ctx, s.drainedKey(end.Add(-(back+1)*DrainPeriod)))
		if err != nil {
			return Drained{}, err
		}
		d.periods = append(d.periods, period)
	}
	return d, nil
}

// Rate is the write units a second that a key's drains have used. noted is false if a period has no note of the key.
func (d Drained) Rate(table, index, key string) (units float64, noted bool) {
	noted = len(d.periods) > 0
	for _, period := range d.periods {
		value := period[drainedAttribute(table, index, key)]
		units, noted = units+float64(statustable.Integer(value)), noted && value != nil
	}
	return units / (averagedPeriods * DrainPeriod).Seconds(), noted
}
