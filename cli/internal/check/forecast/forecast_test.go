package forecast_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/cli/internal/check/forecast"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/library"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

const month = 30 * 24 * 60 * 60

func forecastOf(t *testing.T, p *pipeline.Pipeline, traffic forecast.Traffic, documents []string) *forecast.Forecast {
	t.Helper()
	trial := check.Check{Pipeline: p, Keys: Must(check.ParseKeys("pk,sk", nil))(t), Traffic: traffic}
	return Must(trial.Run(t.Context(), Lines(documents...)))(t).Forecast
}

// producer gives a document, and the key that decides its shard.
type producer func(draw *rand.Rand) (key, document string)

func among(items, padding int) producer {
	return func(draw *rand.Rand) (string, string) {
		key, note := fmt.Sprint("item-", draw.IntN(items)), strings.Repeat("x", padding)
		return key, fmt.Sprintf(`{"pk":%q,"sk":"a","id":%d,"cents":%d,"note":%q}`, key, draw.Int32(), draw.IntN(100), note)
	}
}

func (p producer) sample(records int) []string {
	draw, documents := rand.New(rand.NewPCG(1, 1)), make([]string, records)
	for i := range documents {
		_, documents[i] = p(draw)
	}
	return documents
}

// live acts as Lambda for some seconds of records that arrive at random, and returns the records and the invocations.
// It shares no code with the forecast, and its records are not the sample's.
func live(b *Bed, produce producer, traffic forecast.Traffic, seconds int) (records, invocations int) {
	draw, waiting := rand.New(rand.NewPCG(2, 2)), make([][]record.Record, traffic.Shards)
	invoke := func(shard int) {
		if batch := waiting[shard]; len(batch) > 0 {
			Equal(b.T, "records checkpointed", emulator.Invoke(b.T.Context(), b.Worker.Handle, batch, time.Minute), len(batch))
			records, invocations, waiting[shard] = records+len(batch), invocations+1, nil
		}
	}
	arrival, windowEnds := draw.ExpFloat64()/traffic.Rate, make([]float64, traffic.Shards)
	window := float64(max(traffic.Window, 1))
	for sequence := 0; arrival < float64(seconds); sequence, arrival = sequence+1, arrival+draw.ExpFloat64()/traffic.Rate {
		key, document := produce(draw)
		shard := int(crc32.ChecksumIEEE([]byte(key))>>8) % traffic.Shards
		for ; windowEnds[shard] <= arrival; windowEnds[shard] += window {
			invoke(shard)
		}
		waiting[shard] = append(waiting[shard], record.Record{PartitionKey: key, Data: []byte(document), Position: record.Position{
			Stream: "arn:aws:kinesis:us-east-1:000000000000:stream/live", Shard: fmt.Sprintf("shardId-%012d", shard),
			Sequence: fmt.Sprintf("496%053d", sequence), Arrival: time.Now(),
		}})
		if len(waiting[shard]) == traffic.BatchSize {
			invoke(shard)
			windowEnds[shard] = arrival + window
		}
	}
	for shard := range waiting {
		invoke(shard)
	}
	return records, invocations
}

const withCounter = `routes: [{writes: [{write: put}, {write: update, set: {pk: total, sk: total}, add: {sum: "{cents}"}}]}]`

func goCode(calls *atomic.Int64) *pipeline.Code {
	return library.Code(sluice.Transform(func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		calls.Add(1)
		var order struct {
			PK string `json:"pk"`
		}
		err := doc.Decode(&order)
		return []sluice.Write{
			sluice.Put(sluice.Key{"pk": order.PK, "sk": "a"}), sluice.Update(sluice.Key{"pk": "total", "sk": "a"}).Add("orders", 1),
		}, err
	}), []sluice.Option(nil))
}

func TestForecastIsWhatTheWorkerSpends(t *testing.T) {
	const distinct = 1 << 30
	at := func(rate float64, shards, window, batchSize int) forecast.Traffic {
		return forecast.Traffic{Rate: rate, Shards: shards, Window: window, BatchSize: batchSize}
	}
	for _, c := range []struct {
		name string
		Options
		producer
		forecast.Traffic
	}{
		{"puts, a trickle", Options{}, among(distinct, 0), at(0.5, 4, 1, 1000)},
		{"puts, no window", Options{}, among(distinct, 0), at(10, 4, 0, 1000)},
		{"puts of 2 KB", Options{}, among(distinct, 2000), at(10, 4, 10, 1000)},
		{"puts, full batches", Options{}, among(distinct, 0), at(80, 2, 1, 20)},
		{"few items", Options{}, among(200, 0), at(40, 4, 5, 1000)},
		{"a counter", Options{Pipeline: withCounter}, among(distinct, 0), at(10, 4, 1, 1000)},
		{"a counter, a long window", Options{Pipeline: withCounter}, among(distinct, 0), at(2, 1, 30, 1000)},
		{"dedupe", Options{Pipeline: `dedupe: {by: "{id}"}`}, among(distinct, 0), at(20, 2, 2, 1000)},
		{"transactions", Options{Pipeline: `{write: merge, once: {first: "{id}"}}`}, among(500, 0), at(20, 2, 2, 1000)},
		{"Go code", Options{Code: goCode(new(atomic.Int64))}, among(distinct, 0), at(10, 2, 2, 1000)},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.Parking = true
			Virtual(t, c.Options, func(t *testing.T, b *Bed) {
				got := forecastOf(t, b.Pipeline, c.Traffic, c.sample(400)).Month
				records, invocations := live(b, c.producer, c.Traffic, max(int(1200/c.Rate), 20*c.Window))
				// The first batch of each shard also stores the pipeline's version, which a month would not notice.
				status := b.Usage(b.StatusTable).Units - 4*c.Traffic.Shards
				for what, figures := range map[string][2]int64{
					"invocations":  {got.Invocations, int64(invocations)},
					"table units":  {got.TableUnits, int64(b.Usage(b.Table).Units)},
					"status units": {got.StatusUnits, int64(status)},
				} {
					spent := float64(figures[1]) / float64(records) * c.Rate * month
					off := 100 * (float64(figures[0])/spent - 1)
					t.Logf("%s: %+.1f%%", what, off)
					if !(math.Abs(off) <= 5) {
						t.Errorf("%s: the forecast is %d, and the worker spends %.0f", what, figures[0], spent)
					}
				}
			})
		})
	}
}

func TestBetterWindowIsNamedOnlyWhereItIsWorthItsDelay(t *testing.T) {
	for name, c := range map[string]struct {
		forecast.Traffic
		want *forecast.Advice
	}{
		// A month has 25,920,000 records. In batches of 10 each costs 0.4 status units, and in batches of 50 it costs 0.08.
		"small batches": {
			forecast.Traffic{Rate: 10, Shards: 1, Window: 1, BatchSize: 1000},
			&forecast.Advice{Window: 5, SavedUnits: 8_294_400, SavedInvocations: 2_073_482, SavedDollars: 5.6, AddedWait: 4},
		},
		"large batches":   {Traffic: forecast.Traffic{Rate: 100, Shards: 1, Window: 1, BatchSize: 1000}},
		"full batches":    {Traffic: forecast.Traffic{Rate: 10, Shards: 1, Window: 1, BatchSize: 5}},
		"a bill of cents": {Traffic: forecast.Traffic{Rate: 0.05, Shards: 1, Window: 1, BatchSize: 1000}},
		"a long window":   {Traffic: forecast.Traffic{Rate: 1, Shards: 1, Window: 300, BatchSize: 1000}},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{}, func(t *testing.T, b *Bed) {
				Equal(t, "the advice", forecastOf(t, b.Pipeline, c.Traffic, among(1<<30, 0).sample(300)).Better, c.want)
			})
		})
	}
}

func TestEveryShardHasItsShareOfASampleThatFillsOneBatch(t *testing.T) {
	// Half of the records go to one shard, and replace one item. So a record costs half a unit, whichever shard that is.
	for _, hot := range []string{"a", "b", "c"} {
		sample := among(1<<30, 0).sample(200)
		for i := 0; i < len(sample); i += 2 {
			sample[i] = fmt.Sprintf(`{"pk":%q,"sk":"a"}`, hot)
		}
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			f := forecastOf(t, b.Pipeline, forecast.Traffic{Rate: 8, Shards: 4, Window: 60, BatchSize: 1000}, sample)
			Equal(t, "table units, with 61 for each batch of 120", f.Month.TableUnits, 61*8*month/120)
		})
	}
}

func TestSmallSampleIsNotRepeatedAndSaysSo(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		f := forecastOf(t, b.Pipeline, forecast.Traffic{Rate: 10, Shards: 1, Window: 1, BatchSize: 1000}, among(1<<30, 0).sample(20))
		last := f.Longer[len(f.Longer)-1]
		Equal(t, "too small", []bool{f.Month.SampleTooSmall, f.Longer[0].SampleTooSmall, last.SampleTooSmall}, []bool{false, false, true})
		Equal(t, "table units, status units and invocations",
			[]int64{last.TableUnits, last.StatusUnits, last.Invocations}, []int64{10 * month, 4 * month / 60, month / 60})
		Contains(t, fmt.Sprint(f.Notes), "window of 5 s or more", "Give a sample of 600 records")
		Equal(t, "the better window", f.Better.Window, 5)
	})
}

func TestSmallSampleSharesOnlyWhatABatchCosts(t *testing.T) {
	Virtual(t, Options{Pipeline: `dedupe: {by: "{id}"}`}, func(t *testing.T, b *Bed) {
		f := forecastOf(t, b.Pipeline, forecast.Traffic{Rate: 10, Shards: 1, Window: 60, BatchSize: 1000}, among(1<<30, 0).sample(5))
		Equal(t, "status units, with one for each id", f.Month.StatusUnits, 10*month+4*month/60)
	})
}

func TestLargeRecordsNeedShardsAndFillAnEvent(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		sample := among(1<<30, 300<<10).sample(2)
		f := forecastOf(t, b.Pipeline, forecast.Traffic{Rate: 30, Window: 60, BatchSize: 1000}, sample)
		Equal(t, "shards, and records in 6 MB", []float64{float64(f.Shards), f.Month.BatchRecords}, []float64{9, 15})
		f = forecastOf(t, b.Pipeline, forecast.Traffic{Rate: 30, Shards: 2, Window: 60, BatchSize: 1000}, sample)
		Contains(t, fmt.Sprint(f.Notes), "needs at least 9 shards")
	})
}

func TestForecastMakesNoFurtherCallOfTheTransformAndDoesNotWaitForItsRate(t *testing.T) {
	var calls atomic.Int64
	Virtual(t, Options{Pipeline: "rate: 1", Code: goCode(&calls)}, func(t *testing.T, b *Bed) {
		sample, started := among(1<<30, 0).sample(20), time.Now()
		forecastOf(t, b.Pipeline, forecast.Traffic{}, sample)
		without := calls.Swap(0)
		forecastOf(t, b.Pipeline, forecast.Traffic{Rate: 10, Window: 1, BatchSize: 1000}, sample)
		Equal(t, "calls", calls.Load(), without)
		Equal(t, "it was quick", time.Since(started) < 5*time.Second, true)
	})
}

func TestOtherTablesAreCountedAndIndexesAreNamedAsLeftOut(t *testing.T) {
	const copies = `routes: [{writes: [{write: put}, {write: put, table: copies}]}]`
	Virtual(t, Options{}, func(t *testing.T, _ *Bed) {
		keys := check.Keys{"": Must(Must(item.ParseKey("pk"))(t).WithIndexes([]string{"sk"}))(t)}
		trial := check.Check{Pipeline: Pipeline(t, copies), Keys: keys, Traffic: forecast.Traffic{Rate: 1, Window: 60, BatchSize: 1000}}
		f := Must(trial.Run(t.Context(), Lines(among(1<<30, 0).sample(30)...)))(t).Forecast
		Equal(t, "table units", f.Month.TableUnits, 2*month)
		Contains(t, fmt.Sprint(f.Notes), "Indexes are left out")
	})
}

func TestForecastNeitherCallsTheServiceNorReadsItsSecret(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the service was called") }))
	defer service.Close()
	p := Pipeline(t, `service: {url: "`+service.URL+`/{pk}", headers: {Authorization: "${secret:none}"}, into: reply}`)
	f := forecastOf(t, p, forecast.Traffic{Rate: 1, Window: 1, BatchSize: 1}, among(1<<30, 0).sample(3))
	Equal(t, "table units", f.Month.TableUnits, month)
}
