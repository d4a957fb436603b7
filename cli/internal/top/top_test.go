package top

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/emulator/jsonrpc"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

// rig is a real worker beside a Kinesis that has what the embedded one lacks: virtual time, closed
// shards, empty pages, expiring iterators and a list of shards in pages.
type rig struct {
	*Bed
	created time.Time
	// shards has each shard's records, and a nil for each empty page.
	shards  [][]*record.Record
	closed  map[int]bool
	monitor *Monitor
	lambda  *emulator.Lambda

	mu    sync.Mutex
	calls map[string]int
	// faults are the monitor's, by operation.
	faults map[string]front.Fault
}

func withRig(t *testing.T, shards int, test func(*testing.T, *rig)) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		r := &rig{
			Bed:     b,
			created: time.Now(),
			shards:  make([][]*record.Record, shards),
			closed:  map[int]bool{},
			calls:   map[string]int{},
			faults:  map[string]front.Fault{},
		}
		r.lambda = &emulator.Lambda{Others: b}
		r.lambda.Deploy("worker", b.Settings, 640)
		cloud := emulator.New(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if strings.HasPrefix(request.Header.Get("X-Amz-Target"), "Kinesis") {
				r.kinesis().ServeHTTP(w, request)
			} else {
				r.lambda.ServeHTTP(w, request)
			}
		}))
		cloud.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
			if call.Service == "lambda" && len(call.Body) == 0 {
				call.Operation = "ReadLambda"
			}
			if call.Service == "s3" && len(call.Body) == 0 {
				call.Operation = "ReadS3"
			}
			const reads = "DescribeStreamSummary ListShards GetShardIterator GetRecords GetItem Query Scan GetQueueAttributes ReadLambda ReadS3"
			if !slices.Contains(strings.Fields(reads), call.Operation) {
				t.Errorf("top called %s", call.Operation)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.calls[call.Operation]++
			return r.faults[call.Operation]
		}})
		r.monitor = Must(NewMonitor(t.Context(), deployment.New(cloud.Config(), b.Settings, b.Pipeline)))(t)
		test(t, r)
	})
}

func shardID(number int) string { return fmt.Sprintf("shardId-%012d", number) }

type members = map[string]any

func (r *rig) kinesis() jsonrpc.Service {
	type request struct {
		NextToken, ShardIterator, StartingSequenceNumber string
		Shard                                            string `json:"ShardId"`
		Limit                                            int
		Timestamp                                        float64
	}
	serve := jsonrpc.Operation[request, members]
	iterator := func(shard, at int) string { return fmt.Sprint(shard, at, time.Now().Unix()) }
	return jsonrpc.Service{
		"DescribeStreamSummary": serve(func(context.Context, *request) (members, error) {
			arn := "arn:aws:kinesis:us-east-1:000000000000:stream/" + r.Stream
			summary := members{"StreamARN": arn, "RetentionPeriodHours": 24, "StreamCreationTimestamp": r.created.Unix()}
			return members{"StreamDescriptionSummary": summary}, nil
		}),
		"ListShards": serve(func(_ context.Context, in *request) (members, error) {
			if at, _ := strconv.Atoi(in.NextToken); at < len(r.shards) {
				return members{"Shards": []members{{"ShardId": shardID(at)}}, "NextToken": strconv.Itoa(at + 1)}, nil
			}
			return members{}, nil
		}),
		"GetShardIterator": serve(func(_ context.Context, in *request) (members, error) {
			shard := Must(strconv.Atoi(strings.TrimPrefix(in.Shard, "shardId-")))(r.T)
			for at, stored := range r.shards[shard] {
				if stored != nil && (stored.Position.Sequence == in.StartingSequenceNumber ||
					in.Timestamp > 0 && float64(stored.Position.Arrival.Unix()) >= in.Timestamp) {
					return members{"ShardIterator": iterator(shard, at)}, nil
				}
			}
			if in.Timestamp > 0 {
				return members{"ShardIterator": iterator(shard, len(r.shards[shard]))}, nil
			}
			if in.StartingSequenceNumber != "" {
				return nil, jsonrpc.Errorf("InvalidArgumentException", "the number did not come from this stream")
			}
			return members{"ShardIterator": iterator(shard, 0)}, nil
		}),
		"GetRecords": serve(func(_ context.Context, in *request) (members, error) {
			var shard, at int
			var issued int64
			Must(fmt.Sscan(in.ShardIterator, &shard, &at, &issued))(r.T)
			if time.Since(time.Unix(issued, 0)) > 5*time.Minute {
				return nil, jsonrpc.Errorf("ExpiredIteratorException", "expired")
			}
			records, stored := []members{}, r.shards[shard]
			for at < len(stored) && len(records) < in.Limit {
				next := stored[at]
				at++
				if next == nil {
					break
				}
				records = append(records, members{
					"SequenceNumber":              next.Position.Sequence,
					"Data":                        next.Data,
					"ApproximateArrivalTimestamp": float64(next.Position.Arrival.UnixMilli()) / 1000,
				})
			}
			page := members{"Records": records, "MillisBehindLatest": 60_000 * (len(stored) - at)}
			if at < len(stored) || !r.closed[shard] {
				page["NextShardIterator"] = iterator(shard, at)
			}
			return page, nil
		}),
	}
}

const good = `{"pk":"a","sk":"s"}`

func (r *rig) put(shard int, payloads ...string) []record.Record {
	records := r.Records(payloads...)
	for i := range records {
		records[i].Position.Shard = shardID(shard)
		r.shards[shard] = append(r.shards[shard], &records[i])
	}
	return records
}

func (r *rig) work(records []record.Record) { Check(r.T, r.Process(records).Cause) }

// want takes a snapshot that has no problem, and compares each shard's number, state and lag.
func (r *rig) want(shards ...string) Snapshot {
	r.T.Helper()
	s := r.monitor.Read(r.T.Context())
	Equal(r.T, "problems", s.Problems, []string{})
	Equal(r.T, "shards", states(s), shards)
	return s
}

func states(s Snapshot) (shards []string) {
	for _, shard := range s.Shards {
		shards = append(shards, strings.Join(strings.Fields(s.shardRow(shard).text)[:3], " ")[len(shardID(0))-1:])
	}
	return shards
}

func text(s Snapshot) string {
	var out strings.Builder
	s.Print(&terminal.Page{Out: &out})
	return out.String()
}

func TestAStuckShardDoesNotLookIdle(t *testing.T) {
	withRig(t, 4, func(_ *testing.T, r *rig) {
		r.work(r.put(0, good))
		r.work(r.put(1, good))
		time.Sleep(time.Hour)
		r.want("0 idle 0s", "1 idle 0s", "2 idle 0s", "3 idle 0s")
		late := r.put(1, good, good)
		r.put(3, good)
		time.Sleep(10 * time.Second)
		r.want("1 busy 10s", "3 busy 10s", "0 idle 0s", "2 idle 0s")
		time.Sleep(10 * time.Minute)
		r.want("1 stuck 10m10s", "3 unread 10m10s", "0 idle 0s", "2 idle 0s")
		r.work(late[:1])
		r.want("3 unread 10m10s", "1 behind 10m10s", "0 idle 0s", "2 idle 0s")
		r.work(late[1:])
		time.Sleep(justMoved)
		r.want("3 unread 10m16s", "0 idle 0s", "1 idle 0s", "2 idle 0s")
	})
}

func TestAPausedShardDoesNotLookStuck(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.work(r.put(0, good))
		r.put(0, good)
		time.Sleep(10 * time.Minute)
		Equal(t, "paused", r.want("0 stuck 10m00s", "1 idle 0s").Paused, []mappings.Source{})

		client := mappings.NewClient(deployment.New(emulator.New(r.lambda).Config(), r.Settings, r.Pipeline), brief())
		Must(client.Set(t.Context(), Must(client.Find(t.Context()))(t)[0], mappings.Disabled))(t)
		time.Sleep(mappingsEvery)
		Contains(t, text(r.want("0 paused 10m11s", "1 idle 0s")), "Paused: the stream's mapping. To go on: sluice resume")

		r.faults["ReadLambda"] = front.Fault{Code: front.Denied}
		time.Sleep(mappingsEvery)
		Equal(t, "paused, without permission", r.want("0 stuck 10m21s", "1 idle 0s").Paused, nil)
	})
}

func TestUnwrittenIsTheOldestRecordOfAnyShard(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		r.work(r.put(0, good))
		time.Sleep(time.Second)
		Equal(t, "just after the last record was written", Must(r.monitor.Unwritten(t.Context()))(t), Unwritten{})
		oldest := r.put(1, good)[0].Position.Arrival
		time.Sleep(time.Hour)
		r.put(0, good)
		r.put(2, good)
		time.Sleep(time.Minute)
		Equal(t, "the oldest", Must(r.monitor.Unwritten(t.Context()))(t).OldestRecord.Unix(), oldest.Unix())
	})
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.shards[0] = make([]*record.Record, readsAtATime+1)
		_, err := r.monitor.Unwritten(t.Context())
		Refused(t, err, "has not ended")
	})
}

func TestAMarkInsideAnAggregateLeavesItUnread(t *testing.T) {
	withRig(t, 1, func(_ *testing.T, r *rig) {
		whole := r.put(0, Aggregate(record.Label{}, good, good))
		half := whole[0]
		half.Data = []byte(Aggregate(record.Label{}, good))
		r.work([]record.Record{half})
		time.Sleep(30 * time.Second)
		r.want("0 busy 30s")
		r.work(whole)
		time.Sleep(justMoved)
		r.want("0 idle 0s")
	})
}

// quiet adds a stretch that takes so many reads to cross.
func (r *rig) quiet(shard, pages int) {
	r.shards[shard] = append(r.shards[shard], make([]*record.Record, pages)...)
}

func TestEmptyPagesAreNotTakenForTheEnd(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.work(r.put(0, good))
		r.quiet(0, readsAtATime+1)
		time.Sleep(time.Hour)
		r.put(0, good)
		time.Sleep(10 * time.Second)
		r.want("0 unknown ?")
		r.want("0 busy 17s")
		Equal(t, "reads, one a second", r.calls["GetRecords"], 8)
	})
}

func TestALongIdleShardIsIdleWhileTheSearchGoesOn(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		for shard := range 3 {
			r.work(r.put(shard, good))
			r.quiet(shard, 3*readsAtATime-2)
		}
		time.Sleep(time.Hour)
		r.put(1, good)
		time.Sleep(time.Hour)
		r.put(2, good)
		time.Sleep(3 * time.Minute)
		Contains(t, text(r.want("2 stuck ?", "0 idle ?", "1 idle ?")), "got no record in the last 5 minutes. top is still searching")

		// A throttle does not send the search back to its start.
		r.faults["GetRecords"] = front.Fault{Code: front.Throughput}
		Contains(t, text(r.monitor.Read(t.Context())), "3 unknown")
		clear(r.faults)
		r.monitor.Read(t.Context())
		r.want("1 stuck 1h03m", "2 stuck 3m16s", "0 idle 0s")

		// Nor does an iterator that has expired.
		time.Sleep(time.Hour)
		r.want("1 stuck 2h03m", "2 stuck 1h03m", "0 idle 0s")
	})
}

func TestARateIsNotShownOnceItIsOutOfDate(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		for range 60 {
			time.Sleep(time.Second)
			r.work(r.put(0, Many(5, `{"pk":"%d","sk":"s"}`)...))
		}
		r.put(0, good) // Lambda stops invoking the worker.
		Contains(t, text(r.want("0 busy 0s")), " 5 documents a second.")
		time.Sleep(rateLasts + time.Second)
		s := r.want("0 busy 11s")
		Contains(t, text(s), "The documents a second are unknown.", "11s          ?")
		Equal(t, "the JSON's rate, and whether it is unknown", []any{s.Shards[0].Rate, s.Shards[0].RateUnknown}, []any{0.0, true})
		time.Sleep(stuckAfter)
		Contains(t, text(r.want("0 stuck 2m11s")), " 0 documents a second.")
	})
}

func TestAShardWithSlowBatchesKeepsItsRateBetweenThem(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		records := r.put(0, Many(150, `{"pk":"%d","sk":"s"}`)...)
		var s Snapshot
		for batch := range 3 {
			for range 4 {
				time.Sleep(10 * time.Second)
				s = r.monitor.Read(t.Context())
			}
			r.work(records[40*batch : 40*batch+40])
		}
		Equal(t, "state, and rate to the nearest document", []any{s.Shards[0].State, math.Round(s.Shards[0].Rate)}, []any{Behind, 1.0})
	})
}

func TestAnOutageIsNotShownOnceNothingWaitsForIt(t *testing.T) {
	for name, end := range map[string]func(*rig, []record.Record) string{
		"the hold has ended": func(r *rig, batch []record.Record) string {
			for r.Process(batch).HandedBack > 0 {
				Equal(r.T, "outages while it is invoked", len(r.monitor.Read(r.T.Context()).Outages), 1)
			}
			time.Sleep(justMoved)
			return "0 idle 0s"
		},
		"the batch was abandoned and redriven": func(r *rig, batch []record.Record) string {
			Check(r.T, emulator.Abandon(r.T.Context(), r.Deployment, batch))
			r.Calm()
			Must(r.Redrive(redrive.Redrive{}))(r.T)
			return "0 idle 0s"
		},
		"the worker is no longer invoked": func(_ *rig, batch []record.Record) string {
			time.Sleep(time.Until(batch[0].Position.Arrival.Add(3 * time.Minute)))
			return "0 stuck 3m00s"
		},
	} {
		withRig(t, 1, func(t *testing.T, r *rig) {
			r.work(r.put(0, good))
			r.Fail(r.Writes, front.Fault{Code: front.ServerError})
			batch := r.put(0, good)
			r.Process(batch)
			Equal(t, "outages after "+name, r.want(end(r, batch)).Outages, []Outage{})
		})
	}
}

func TestAbandonedBatchesAreCountedOrSaidToBeUnknown(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		for range 2 {
			Check(t, emulator.Abandon(t.Context(), r.Deployment, r.put(0, good)))
			time.Sleep(time.Minute)
		}
		Contains(t, text(r.want("0 idle 0s")), "2 abandoned batches, the first from 2m00s ago. To write their records: sluice redrive")
		r.put(0, good)
		r.faults["ReadS3"] = front.Fault{Code: front.Denied}
		time.Sleep(bucketEvery)
		s := r.want("0 busy 10s")
		Contains(t, text(s), "Abandoned batches are unknown: listing bucket")
		Equal(t, "batches", s.Abandoned.Batches, nil)
	})
}

func TestAClosedShardIsShownUntilItIsWritten(t *testing.T) {
	withRig(t, 1, func(_ *testing.T, r *rig) {
		last := r.put(0, good)
		r.closed[0], r.shards = true, append(r.shards, nil)
		time.Sleep(time.Minute)
		r.want("0 unread 1m00s", "1 idle 0s")
		r.work(last)
		time.Sleep(justMoved)
		r.want("1 idle 0s")
	})
}

func TestAMarkThatTheStreamNoLongerHoldsIsNotAskedFor(t *testing.T) {
	for name, age := range map[string]time.Duration{"expired": 25 * time.Hour, "of an earlier stream": time.Hour} {
		withRig(t, 1, func(_ *testing.T, r *rig) {
			r.work(r.put(0, good))
			time.Sleep(age)
			if name != "expired" {
				r.created = time.Now()
			}
			r.shards[0] = nil
			r.put(0, good)
			time.Sleep(3 * time.Second)
			r.want("0 busy 3s")
		})
	}
}

func TestReadsAreFew(t *testing.T) {
	const shards, refreshes = 200, 10
	withRig(t, shards, func(t *testing.T, r *rig) {
		for shard := 1; shard < shards; shard++ {
			r.put(shard, good)
		}
		for range refreshes {
			Equal(t, "shards", len(r.monitor.Read(t.Context()).Shards), shards)
			time.Sleep(2 * time.Second)
		}
		Equal(t, "iterators", r.calls["GetShardIterator"], shards)
		Equal(t, "reads: one of each shard that waits, and one a refresh of the idle one", r.calls["GetRecords"], shards-1+refreshes)
		Equal(t, "scans", r.calls["Scan"], 1)
	})
}

func TestOutagesLettersAndJobs(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.DelayDepth(0) // The screen shows SQS's own figure, and this test does not last until a late one has the letter.
		for job, total := range map[string]int64{"import": 4, "done": 1} {
			Check(t, r.Status().Declare(t.Context(), job, total))
		}
		r.work(r.put(0, Aggregate(record.Label{Job: "import"}, good, "{"), Aggregate(record.Label{Job: "done"}, good), good))
		r.Fail(r.Writes, front.Fault{Code: front.ServerError})
		rest := r.put(1, Aggregate(record.Label{Job: "import"}, good, good))
		r.Process(rest)
		s := r.monitor.Read(t.Context())
		Contains(t, text(s), "2 shards: 1 waiting, 1 idle.", "1 dead letter.",
			"with 1 shard waiting: table "+r.Table, "2            4          1")
		Equal(t, "running jobs", len(s.Jobs), 1)

		r.Calm()
		r.work(rest)
		time.Sleep(justMoved)
		s = r.want("0 idle 0s", "1 idle 0s")
		Equal(t, "outages, jobs and scans", []int{len(s.Outages), len(s.Jobs), r.calls["Scan"]}, []int{0, 0, 1})
	})
}

func TestSkipsAreShownForJobsAndForRecordsWithoutOne(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		Check(t, r.Status().Declare(t.Context(), "whole", 4))
		r.PutSkips("import", jobstatus.Skips{Missed: 14, Duplicates: 2, ByRule: 3})
		r.PutSkips(record.Unassigned, jobstatus.Skips{Unmatched: 80})
		Equal(t, "running jobs", len(r.want("0 idle 0s").Jobs), 2)

		r.PutSkips(record.Unassigned, jobstatus.Skips{Unmatched: 1080})
		Contains(t, text(r.want("0 idle 0s")), `
  UNMATCHED       MISSED  DUPLICATES     BY RULE  SKIPPED IN JOB
      1,080            -           -           -  _unassigned
          -           14           2           3  import

`)
		Equal(t, "scans", r.calls["Scan"], 1)
	})
}

func TestWhatCannotBeReadIsUnknown(t *testing.T) {
	for operation, want := range map[string][]string{
		"GetItem":            {"2 unknown. The documents a second are unknown.", "?            ?", "Not read: 2 shards: reading status table"},
		"GetRecords":         {"2 shards: 2 unknown.", "Not read: 2 shards: reading stream"},
		"GetQueueAttributes": {"Dead letters: unknown.", "2 idle"},
		"Scan":               {"Not read: finding jobs", "2 idle"},
		"ListShards":         {"Not read: listing the shards", "2 idle"},
	} {
		for _, fault := range []front.Fault{{Code: front.Denied}, {Hang: true}} {
			withRig(t, 2, func(t *testing.T, r *rig) {
				time.Sleep(listEvery)
				r.faults[operation] = fault
				Contains(t, text(r.monitor.Read(t.Context())), want...)
				clear(r.faults)
				time.Sleep(restPerScanTime * longestScan)
				r.want("0 idle 0s", "1 idle 0s")
			})
		}
	}
}

func TestKeysAndOutagesAreSummedOverShards(t *testing.T) {
	s := Snapshot{At: time.Unix(1000, 0)}
	shard := func(id string, since int64, hot ...ledger.HotKey) reading {
		return reading{Shard: Shard{ID: id, State: Waiting}, stored: ledger.ShardView{
			Activity: ledger.Activity{HotKeys: append(hot, ledger.HotKey{Table: "t", Key: "parked", Pace: 40})},
			Backlogs: []ledger.Backlog{{Table: "t", Key: "parked", Documents: 600, Oldest: time.Unix(since, 0)}},
			Outages:  []retry.Outage{{Dependency: "the service", Since: time.Unix(since, 0)}},
		}}
	}
	s.gather([]reading{
		shard("a", 990, ledger.HotKey{Table: "t", Pace: 900}),
		shard("b", 900, ledger.HotKey{Table: "t", Index: "day", Key: "parked", Pace: 500}),
	}, parked{drained: &ledger.Drained{}})
	Contains(t, text(s), "Down for 1m40s, with 2 shards waiting: the service", `
    UNITS/S       PARKED     OLDEST  HOT KEY
          ?        1,200      1m40s  t parked
        900            -          -  t, as a whole
        500            -          -  t, index on day: parked
`)
}
