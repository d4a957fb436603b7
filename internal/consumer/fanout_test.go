package consumer_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// Each document is one more item, and one more in the total, so a loss and a repeat both show.
const itemsAndTotal = `routes: [{writes: [{set: {sk: s}}, {write: update, set: {pk: total, sk: s}, add: {n: 1}}]}]`

// putUnpacked puts two aggregates on the stream, and returns their five records one by one, as fan-out may deliver them.
func putUnpacked(b *Bed) (unpacked []record.Record) {
	documents := Many(5, `{"pk":"%d"}`)
	for _, inner := range [][]string{documents[:3], documents[3:]} {
		whole := b.Put("key", Aggregate(record.Label{}, inner...))[0]
		for _, document := range inner {
			unpacked = append(unpacked, record.Record{Position: whole.Position, PartitionKey: "inner", Data: []byte(document)})
		}
	}
	return unpacked
}

// deliverByFanOut reports whether the worker has taken the whole batch.
func deliverByFanOut(b *Bed, batch []record.Record) bool {
	return emulator.Invoke(b.T.Context(), b.Worker.Handle, batch, time.Minute) == len(batch)
}

func refuseKinesis(b *Bed) (calls *atomic.Int64) {
	return b.Fail(func(call front.Call) bool { return call.Service == "kinesis" }, front.Fault{Code: front.Denied})
}

func wantEachOnce(b *Bed) {
	b.T.Helper()
	b.WantItems(append(Many(5, `{"pk":"%d","sk":"s"}`), `{"n":5,"pk":"total","sk":"s"}`)...)
	b.WantCounts(record.Unassigned, 5, 0)
}

func TestAShardsFirstAggregatesAreAppliedOnceHoweverLambdaSplitsThem(t *testing.T) {
	for _, sizes := range waysToSplit(5) {
		for _, deliveries := range []int{1, 2} {
			t.Run(fmt.Sprint(sizes, deliveries), func(t *testing.T) {
				Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
					left := putUnpacked(b)
					for _, size := range sizes {
						for range deliveries {
							Equal(t, "the batch is taken", deliverByFanOut(b, left[:size]), true)
						}
						left = left[size:]
					}
					wantEachOnce(b)
				})
			})
		}
	}
}

// waysToSplit lists the sizes of the batches, for each way of cutting some records into batches.
func waysToSplit(records int) (ways [][]int) {
	ways = [][]int{{records}}
	for first := 1; first < records; first++ {
		for _, rest := range waysToSplit(records - first) {
			ways = append(ways, append([]int{first}, rest...))
		}
	}
	return ways
}

// showUnpacking has the shard meet an aggregate that writes nothing.
func showUnpacking(b *Bed) {
	skipped := `{"job":"earlier","skip":true}`
	at := b.Put("key", Aggregate(record.Label{}, skipped, skipped))[0].Position
	part := record.Record{Position: at, PartitionKey: "key", Data: []byte(skipped)}
	Equal(b.T, "the earlier aggregate is taken", deliverByFanOut(b, []record.Record{part, part}), true)
}

// Each document also puts the item "last", which shows whether they are in order.
const itemsTotalAndLast = `
job: job
routes:
  - {when: {skip: true}, writes: []}
  - writes:
      - {set: {sk: s}}
      - {set: {pk: last, sk: s, from: "{pk}"}}
      - {write: update, set: {pk: total, sk: s}, add: {n: 1}}`

func TestAnAggregateIsAppliedOnceAndInOrderWhicheverOfItsPartsAreAbandoned(t *testing.T) {
	for _, sizes := range waysToSplit(5) {
		for abandoned := 1; abandoned < 1<<len(sizes); abandoned++ {
			for _, redriveAtOnce := range []bool{false, true} {
				t.Run(fmt.Sprintf("%v %05b %t", sizes, abandoned, redriveAtOnce), func(t *testing.T) {
					t.Parallel()
					Virtual(t, Options{Pipeline: itemsTotalAndLast}, func(t *testing.T, b *Bed) {
						showUnpacking(b)
						left := putUnpacked(b)
						for i, size := range sizes {
							if abandoned>>i&1 == 0 {
								Equal(t, "the batch is taken", deliverByFanOut(b, left[:size]), true)
							} else {
								Check(t, b.Queue().Abandon(t.Context(), fmt.Sprint(i), left[:size]))
							}
							left = left[size:]
							if redriveAtOnce || len(left) == 0 {
								Equal(t, "batches left", Must(b.Redrive(redrive.Redrive{}))(t).Batches.Left, 0)
							}
						}
						b.WantItems(append(Many(5, `{"pk":"%d","sk":"s"}`), `{"from":"4","pk":"last","sk":"s"}`, `{"n":5,"pk":"total","sk":"s"}`)...)
						b.WantCounts(record.Unassigned, 5, 0)
					})
				})
			}
		}
	}
}

func TestEqualRecordsOfOneAggregateAreEachApplied(t *testing.T) {
	for _, sizes := range waysToSplit(4) {
		t.Run(fmt.Sprint(sizes), func(t *testing.T) {
			Virtual(t, Options{Pipeline: itemsTotalAndLast}, func(t *testing.T, b *Bed) {
				showUnpacking(b)
				const same = `{"pk":"0"}`
				at := b.Put("key", Aggregate(record.Label{}, same, same, same, same))[0].Position
				for _, size := range sizes {
					batch := slices.Repeat([]record.Record{{Position: at, PartitionKey: "key", Data: []byte(same)}}, size)
					Equal(t, "the batch is taken", deliverByFanOut(b, batch), true)
				}
				b.WantItems(`{"pk":"0","sk":"s"}`, `{"from":"0","pk":"last","sk":"s"}`, `{"n":4,"pk":"total","sk":"s"}`)
			})
		})
	}
}

func TestARefusedAddInTheRestOfAnAggregateGetsItsOwnDeadLetter(t *testing.T) {
	const totalOfEach = `routes: [{writes: [{write: update, set: {pk: "{pk}", sk: s}, add: {n: 1}}]}]`
	Virtual(t, Options{Pipeline: totalOfEach}, func(t *testing.T, b *Bed) {
		b.Store(`{"pk":"2","sk":"s","n":"not a number"}`)
		records := putUnpacked(b)
		Equal(t, "the first part is taken", deliverByFanOut(b, records[:2]), true)
		Equal(t, "the rest is taken", deliverByFanOut(b, records[2:]), true)
		letters := b.Letters()
		Equal(t, "dead letters", len(letters), 1)
		Equal(t, "its document", string(letters[0].Data), `{"pk":"2"}`)
		b.WantCounts(record.Unassigned, 4, 1)
	})
}

func TestTheRestOfAnAggregateWaitsWhileTheStreamCannotBeRead(t *testing.T) {
	Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
		records := putUnpacked(b)
		Equal(t, "the first part is taken", deliverByFanOut(b, records[:2]), true)
		refuseKinesis(b)
		Equal(t, "the rest is taken", deliverByFanOut(b, records[2:]), false)
		b.Calm()
		Equal(t, "the rest is taken later", deliverByFanOut(b, records[2:]), true)
		wantEachOnce(b)
	})
}

func TestAShardWithNoRecentAggregateNeverCallsKinesis(t *testing.T) {
	Virtual(t, Options{Pipeline: itemsTotalAndLast}, func(t *testing.T, b *Bed) {
		deliverPlainRecords := func() {
			records := b.Put("key", Many(2, `{"pk":"%d"}`)...)
			calls := refuseKinesis(b)
			for _, batch := range [][]record.Record{records[:1], records[:1], records, records[1:]} {
				Equal(t, "the batch is taken", deliverByFanOut(b, batch), true)
			}
			Equal(t, "calls to Kinesis", calls.Load(), 0)
			b.Calm()
		}
		deliverPlainRecords()
		showUnpacking(b)
		b.Wait(25 * time.Hour)
		deliverPlainRecords()
		b.WantCounts(record.Unassigned, 4, 0)
	})
}

func TestAnAbandonedBatchThatMayBeginInAnExpiredAggregateIsLeftUnlessForced(t *testing.T) {
	for gone, remove := range map[string]func(*Bed){
		"the record": func(*Bed) {},
		"its shard":  func(b *Bed) { b.Split("shardId-000000000000") },
		"its stream": func(b *Bed) {
			b.Fail(Operation("DescribeStreamSummary"), front.Fault{Code: "ResourceNotFoundException"})
		},
	} {
		t.Run(gone, func(t *testing.T) {
			Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
				records := putUnpacked(b)
				Equal(t, "the first aggregate is taken", deliverByFanOut(b, records[:3]), true)
				Check(t, emulator.Abandon(t.Context(), b.Deployment, records[3:]))
				remove(b)
				b.Wait(25 * time.Hour)

				result := Must(b.Redrive(redrive.Redrive{}))(t)
				Equal(t, "batches", result.Batches, redrive.Batches{Left: 1})
				Contains(t, strings.Join(result.Warnings, "\n"), "the stream no longer has", "--force")
				b.WantCounts(record.Unassigned, 3, 0)

				Equal(t, "forced batches", Must(b.Redrive(redrive.Redrive{Force: true}))(t).Batches, redrive.Batches{Redriven: 1, Records: 1})
				wantEachOnce(b)
			})
		})
	}
}

func TestARepeatedAggregateIsAppliedOnceWhenLambdaHasDroppedSomeOfItsRecords(t *testing.T) {
	Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
		documents := Many(5, `{"pk":"%d"}`)
		aggregate := record.Aggregate{Records: []record.Inner{
			{PartitionKey: "another", Data: []byte(`{"pk":"dropped"}`)},
			{PartitionKey: "key", Data: []byte(Gzip(documents[0] + documents[1]))},
			{PartitionKey: "key", Data: []byte(documents[2])},
			{PartitionKey: "key", Data: []byte(documents[3] + documents[4])},
		}}
		at := b.Put("key", string(aggregate.Encode()))[0].Position
		var batch []record.Record
		for _, inner := range aggregate.Records[1:] {
			batch = append(batch, record.Record{Position: at, PartitionKey: inner.PartitionKey, Data: inner.Data})
		}
		for _, delivered := range [][]record.Record{batch[:2], batch[:2], batch[2:], batch} {
			Equal(t, "the batch is taken", deliverByFanOut(b, delivered), true)
		}
		wantEachOnce(b)
	})
}

// putWithMixedKeys puts an aggregate in which every second record has another partition key. It returns them all, one by one.
func putWithMixedKeys(b *Bed, documents []string) (unpacked []record.Record) {
	var aggregate record.Aggregate
	for i, document := range documents {
		aggregate.Records = append(aggregate.Records, record.Inner{PartitionKey: []string{"key", "another"}[i%2], Data: []byte(document)})
	}
	at := b.Put("key", string(aggregate.Encode()))[0].Position
	for _, document := range documents {
		unpacked = append(unpacked, record.Record{Position: at, PartitionKey: "key", Data: []byte(document)})
	}
	return unpacked
}

func TestAnAggregateWithMixedKeysIsAppliedOnceWhenLambdaDropsNone(t *testing.T) {
	for _, sizes := range waysToSplit(6) {
		t.Run(fmt.Sprint(sizes), func(t *testing.T) {
			Virtual(t, Options{Pipeline: itemsTotalAndLast}, func(t *testing.T, b *Bed) {
				// After the plain record, the first part does not begin its batch, so the worker does not read it from the stream.
				left := b.Put("key", `{"job":"earlier","skip":true}`)
				left = append(left, putWithMixedKeys(b, Many(5, `{"pk":"%d"}`))...)
				for _, size := range sizes {
					Equal(t, "the batch is taken", deliverByFanOut(b, left[:size]), true)
					left = left[size:]
				}
				b.WantItems(append(Many(5, `{"pk":"%d","sk":"s"}`), `{"from":"4","pk":"last","sk":"s"}`, `{"n":5,"pk":"total","sk":"s"}`)...)
			})
		})
	}
}

func TestAShardRemembersThatLambdaDropsNoneForItsAbandonedBatches(t *testing.T) {
	Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
		documents := Many(5, `{"pk":"%d"}`)
		Equal(t, "the first aggregate is taken", deliverByFanOut(b, putWithMixedKeys(b, documents[:2])), true)
		records := putWithMixedKeys(b, documents[2:])
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records[:2]))
		Equal(t, "the rest is taken", deliverByFanOut(b, records[2:]), true)
		Must(b.Redrive(redrive.Redrive{}))(t)
		wantEachOnce(b)
	})
}

func TestTheRestOfAnAggregateThatIsOverALimitIsNotSkippedUnseen(t *testing.T) {
	Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
		overHalf := strings.Repeat(" ", record.MaxInflatedBytes/2)
		records := putWithMixedKeys(b, []string{Gzip(`{"pk":"0"}` + overHalf), Gzip(`{"pk":"1"}` + overHalf), `{"pk":"2"}`})
		Equal(t, "the first part is taken", deliverByFanOut(b, records[:1]), true)
		Equal(t, "the second is taken", deliverByFanOut(b, records[1:2]), true)
		Contains(t, b.Log.String(), "may be skipped", "inflates to more than 16 MiB", records[0].Position.Sequence)

		Check(t, emulator.Abandon(t.Context(), b.Deployment, records[1:]))
		result := Must(b.Redrive(redrive.Redrive{}))(t)
		Equal(t, "batches", result.Batches, redrive.Batches{Left: 1})
		Contains(t, strings.Join(result.Warnings, "\n"), "inflates to more than 16 MiB")
	})
}

func TestTheAbandonedPartsOfAnAggregateAreRedrivenInTheOrderOfTheBucket(t *testing.T) {
	Virtual(t, Options{Pipeline: "job: job\nroutes: [{when: {skip: true}, writes: []}, {writes: [{write: merge, set: {sk: s}}]}]"},
		func(t *testing.T, b *Bed) {
			showUnpacking(b)
			// The folders list the later aggregate first, so that the redrive has to sort. Each aggregate's parts are listed in order.
			for _, folder := range []string{"z", "a"} {
				documents := Many(10, `{"pk":"`+folder+`","n":%d}`)
				at := b.Put("key", Aggregate(record.Label{}, documents...))[0].Position
				for i, document := range documents {
					part := record.Record{Position: at, PartitionKey: "inner", Data: []byte(document)}
					Check(t, b.Queue().Abandon(t.Context(), fmt.Sprint(folder, i), []record.Record{part}))
				}
			}
			Equal(t, "batches", Must(b.Redrive(redrive.Redrive{}))(t).Batches, redrive.Batches{Redriven: 20, Records: 20})
			b.WantItems(`{"n":9,"pk":"a","sk":"s"}`, `{"n":9,"pk":"z","sk":"s"}`)
		})
}

func TestTheRestOfAnAggregateWaitsForAnOutageWithAHoldOfItsOwn(t *testing.T) {
	Virtual(t, Options{Pipeline: "retry: {hold: 40s}\nset: {sk: s}"}, func(t *testing.T, b *Bed) {
		records := putUnpacked(b)
		downFor(time.Hour).strike(b, b.Writes, front.Fault{Code: front.ServerError})
		deliver := func(batch []record.Record) (took time.Duration) {
			began := time.Now()
			for range 10 {
				if emulator.Invoke(t.Context(), b.Worker.Handle, batch, 30*time.Second) == len(batch) {
					break
				}
			}
			return time.Since(began)
		}
		for _, part := range [][]record.Record{records[:2], records[2:3]} {
			Equal(t, "the batch has waited for the hold", deliver(part) >= 40*time.Second, true)
		}
		b.WantCounts(record.Unassigned, 0, 3)
	})
}
