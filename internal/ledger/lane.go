package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// maxLaneGaps bounds a lane's item.
// A repeat of an aggregate that it has forgotten is counted again, which is safer than skipping a new one.
const maxLaneGaps = 200

// lane is the stored item that says which aggregates of one lane of `sluice send` have been counted. They
// need not come in order: a child shard may be read before its parent, and a batch may come late from the bucket.
type lane struct {
	// Seen is runs of ordinals, first and last, in order.
	Seen [][2]int64 `dynamodbav:"seen,omitempty"`
	// Begun gives the sequence number of each seen aggregate that is counted only in part.
	Begun    map[string]string `dynamodbav:"begun,omitempty"`
	Revision string            `dynamodbav:"revision,omitempty"`

	// Format 1 kept only the highest ordinal, and its sequence number.
	Ordinal  int64  `dynamodbav:"ordinal,omitempty"`
	Sequence string `dynamodbav:"sequenceNumber,omitempty"`
}

func (l *Ledger) laneKey(name string) item.Item {
	return statustable.Key("lane#"+l.store.Target+"#"+name, "lane")
}

// Repeats reports whether an aggregate repeats a put that has been counted, or that came earlier in this delivery.
func (l *Ledger) Repeats(ctx context.Context, label record.Label, sequence string) (bool, error) {
	const maxLaneName = 128
	if label.Lane == "" || len(label.Lane) > maxLaneName || !utf8.ValidString(label.Lane) {
		return false, nil
	}
	known, cached := l.lanes[label.Lane]
	if !cached {
		stored, err := statustable.Read[lane](ctx, l.store.Jobs.Table, l.laneKey(label.Lane))
		if err != nil {
			return false, err
		}
		known, l.lanes[label.Lane] = stored, stored
	}
	switch ordinal := label.Ordinal; {
	case l.met[label]:
		return true, nil
	case slices.ContainsFunc(known.Seen, func(run [2]int64) bool { return run[0] <= ordinal && ordinal <= run[1] }):
		if known.Begun[strconv.FormatInt(ordinal, 10)] != sequence {
			return true, nil
		}
	case l.origin.Late():
		// Format 1 kept only the highest ordinal, which may have jumped over this abandoned batch. So it proves nothing here.
	case ordinal < known.Ordinal || ordinal == known.Ordinal && known.Sequence != "" && sequence != known.Sequence:
		return true, nil
	}
	l.met[label] = true
	return false, nil
}

// aggregate is how far one aggregate is counted by an entry.
type aggregate struct {
	sequence string
	whole    bool
}

// with returns the lane once it has seen some more aggregates, by ordinal.
func (n lane) with(aggregates map[int64]aggregate, revision string) lane {
	runs, begun := slices.Clone(n.Seen), map[string]string{}
	maps.Copy(begun, n.Begun)
	for ordinal, a := range aggregates {
		name := strconv.FormatInt(ordinal, 10)
		runs, begun[name] = append(runs, [2]int64{ordinal, ordinal}), a.sequence
		if a.whole {
			delete(begun, name)
		}
	}
	slices.SortFunc(runs, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	n.Seen, n.Begun, n.Revision = nil, begun, revision
	for _, run := range runs {
		if last := len(n.Seen) - 1; last >= 0 && (run[0] <= n.Seen[last][1] || run[0]-1 == n.Seen[last][1]) {
			n.Seen[last][1] = max(n.Seen[last][1], run[1])
		} else {
			n.Seen = append(n.Seen, run)
		}
	}
	n.Seen = n.Seen[max(len(n.Seen)-maxLaneGaps, 0):]
	if len(begun) == 0 {
		n.Begun = nil
	}
	return n
}

// putLane fails if another shard has counted from the lane since it was read.
func (l *Ledger) putLane(name string, next lane) (*types.Put, error) {
	put, err := statustable.PutOf(l.store.Jobs.Table, l.laneKey(name), next, jobstatus.Lifetime)
	put.ConditionExpression = aws.String("attribute_not_exists(revision)")
	if seen := l.lanes[name].Revision; seen != "" {
		put.ConditionExpression, put.ExpressionAttributeValues = aws.String("revision = :seen"), item.Item{":seen": item.String(seen)}
	}
	return put, err
}
