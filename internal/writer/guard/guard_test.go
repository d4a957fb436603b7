package guard_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/writer/guard"
)

// TestConditionAndPrecedesAgreeWithPositions offers a write to an item that has another, many times over.
func TestConditionAndPrecedesAgreeWithPositions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() record.Position {
		gaps := []time.Duration{0, time.Millisecond, time.Second, record.SameStreamWindow, record.SameStreamWindow + time.Millisecond}
		apart := gaps[random.IntN(len(gaps))]
		return record.Position{
			Shard: strconv.Itoa(random.IntN(2)), Sequence: strconv.Itoa(8 + random.IntN(4)), Index: random.IntN(2),
			Arrival: time.Unix(1e9, 0).Add(apart),
		}
	}
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		for range 1500 {
			first, second, some := draw(), draw(), []string{"", "p1", "p2"}
			versions, merged := [2]string{some[random.IntN(3)], some[random.IntN(3)]}, random.IntN(3) == 0
			stored := item.Item{"pk": item.String("a"), "sk": item.String("s")}
			guard.At(first, versions[0]).Into(stored)
			if merged {
				guard.At(first, "").IntoMerge(stored)
			}
			Must(b.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &b.Table, Item: stored}))(t)
			stamp := guard.At(second, versions[1])
			condition := stamp.Condition()
			_, err := b.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{
				TableName: &b.Table, Item: stored, ConditionExpression: condition.Expression,
				ExpressionAttributeNames: condition.Names, ExpressionAttributeValues: condition.Values,
			})
			older := second.Compare(first) < 0
			// Versions decide if both have one and they differ, but no version lets a write pass a merge.
			if versions[0] != "" && versions[1] != "" && versions[0] != versions[1] {
				older = versions[1] < versions[0] || merged && older
			}
			if retry.ConditionFailed(err) != older || stamp.Precedes(stored) != older {
				t.Fatalf("%+v is older than %+v with versions %q: %t; Precedes says %t, and the table %v",
					second, first, versions, older, stamp.Precedes(stored), err)
			}
		}
	})
}

func TestSizeIsWhatTheStampAdds(t *testing.T) {
	at := record.Position{Shard: "s", Sequence: "49600000000000000000000000000000000000000000000000000001", Arrival: time.Unix(1e9, 0)}
	stamp := guard.At(at, "p5011")
	put, merge := item.Item{}, item.Item{}
	stamp.Into(put)
	stamp.IntoMerge(merge)
	Equal(t, "sizes", []int{stamp.Size(), stamp.MergedSize(false)}, []int{Must(item.Measure(put, 0))(t), Must(item.Measure(merge, 0))(t)})
}
