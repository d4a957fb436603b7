// Package forecast says what a month of records would cost, and whether another batching window would cost less.
//
// It has no formula for the worker's costs, which would drift from the worker. It works out how large the batches are, and then has
// the real worker write the user's sample to embedded tables in batches of that size.
package forecast

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sluice/sluice/cli/internal/terminal"
)

const monthSeconds = 30 * 24 * 60 * 60

// The prices of 2025 in us-east-1, for an on-demand table.
const dollarsPerWriteUnit, dollarsPerInvocation = 0.625 / 1e6, 0.20 / 1e6

// windows are those that are tried, in seconds. Past a minute there is little left to save.
var windows = []int{2, 5, 10, 30, 60}

// A better window must save a tenth of the bill, a dollar a month, and three quarters of the largest saving of any window.
// The shortest such window is named, because the last few cents would cost many times the delay.
const leastShare, leastDollars, mostOfTheSaving = 0.1, 1, 0.75

// Forecast is the cost of 30 days.
type Forecast struct {
	Traffic
	// SampleRecords is how many records the forecast had to go by.
	SampleRecords int `json:"sampleRecords"`
	// Month is the cost with the traffic's own window. Longer has the cost with each longer window, until the batches are full.
	Month  Month   `json:"month"`
	Longer []Month `json:"longerWindows"`
	// Better is nil if no window is worth its delay.
	Better *Advice `json:"better"`
	// Notes say where the forecast is less sure than usual.
	Notes []string `json:"notes"`
}

// Month is the cost of 30 days with one batching window.
type Month struct {
	Window       int     `json:"windowSeconds"`
	BatchRecords float64 `json:"recordsPerBatch"`
	// FullBatches says that a batch reaches the batch size, or Lambda's 6 MB, before the window ends.
	FullBatches bool `json:"fullBatches"`
	// Wait is the longest that a record waits for its batch.
	Wait        float64 `json:"waitSeconds"`
	Invocations int64   `json:"invocations"`
	// TableUnits is for all of the user's tables, without their indexes.
	TableUnits  int64 `json:"tableWriteUnits"`
	StatusUnits int64 `json:"statusWriteUnits"`
	// Dollars is the price of the write units and of Lambda's requests.
	Dollars float64 `json:"dollars"`
	// SampleTooSmall says that the sample is less than one batch. The units are then worked out from smaller batches.
	SampleTooSmall bool `json:"sampleTooSmall"`
}

// Advice is what a longer window saves in a month, and what it adds to a record's wait.
type Advice struct {
	Window           int     `json:"windowSeconds"`
	SavedUnits       int64   `json:"savedWriteUnits"`
	SavedInvocations int64   `json:"savedInvocations"`
	SavedDollars     float64 `json:"savedDollars"`
	AddedWait        float64 `json:"addedWaitSeconds"`
}

// Forecast is for a stream whose records are like the sample's.
func (s *Sample) Forecast(ctx context.Context, t Traffic) (*Forecast, error) {
	if len(s.records) == 0 {
		return nil, errors.New("a forecast needs at least one record")
	}
	if t.Shards == 0 {
		t.Shards = max(defaultShards, t.leastShards(s.recordBytes()))
	}
	f := &Forecast{Traffic: t, SampleRecords: len(s.records), Longer: []Month{}}
	rehearsed := rehearsals{Sample: s, shards: t.Shards, costs: map[float64]units{}}
	last, err := rehearsed.month(ctx, t)
	if err != nil {
		return nil, err
	}
	f.Month = last
	for _, window := range windows {
		if window <= f.Window || last.FullBatches {
			continue
		}
		t.Window = window
		last, err = rehearsed.month(ctx, t)
		if err != nil {
			return nil, err
		}
		f.Longer = append(f.Longer, last)
	}
	f.Better, f.Notes = advise(f.Month, f.Longer), s.notes(f)
	return f, nil
}

func (r rehearsals) month(ctx context.Context, t Traffic) (Month, error) {
	b := t.batching(r.recordBytes())
	cost, err := r.costAt(ctx, b.records)
	if err != nil {
		return Month{}, err
	}
	records := t.Rate * monthSeconds
	m := Month{
		Window: t.Window, BatchRecords: hundredths(b.records), FullBatches: b.full, Wait: hundredths(b.wait),
		Invocations: whole(records / b.records), TableUnits: whole(records * cost.tables), StatusUnits: whole(records * cost.status),
		SampleTooSmall: whole(b.records) > int64(len(r.records)),
	}
	m.Dollars = hundredths(float64(m.units())*dollarsPerWriteUnit + float64(m.Invocations)*dollarsPerInvocation)
	return m, nil
}

// TableUnitsPerSecond is the load on the user's tables, with the traffic's own window.
func (f *Forecast) TableUnitsPerSecond() float64 { return float64(f.Month.TableUnits) / monthSeconds }

func (m Month) units() int64 { return m.TableUnits + m.StatusUnits }

func whole(x float64) int64 { return int64(math.Round(x)) }

func hundredths(x float64) float64 { return math.Round(100*x) / 100 }

func advise(now Month, longer []Month) *Advice {
	most := 0.0
	for _, m := range longer {
		most = max(most, now.Dollars-m.Dollars)
	}
	enough := max(leastShare*now.Dollars, leastDollars, mostOfTheSaving*most)
	at := slices.IndexFunc(longer, func(m Month) bool { return now.Dollars-m.Dollars >= enough })
	if at < 0 {
		return nil
	}
	m := longer[at]
	return &Advice{
		Window: m.Window, SavedUnits: now.units() - m.units(), SavedInvocations: now.Invocations - m.Invocations,
		SavedDollars: hundredths(now.Dollars - m.Dollars), AddedWait: hundredths(m.Wait - now.Wait),
	}
}

func (s *Sample) notes(f *Forecast) []string {
	notes := []string{}
	if least := f.leastShards(s.recordBytes()); least > f.Shards {
		notes = append(notes, fmt.Sprintf("Kinesis needs at least %s to take this rate. Give --shards %d to see that stream's cost.",
			terminal.Some(least, "shard"), least))
	}
	if each := float64(s.documents) / float64(len(s.records)); each >= 1.1 {
		notes = append(notes, fmt.Sprintf("The rate counts Kinesis records. In the sample, a record has %.1f documents on average.", each))
	}
	months := append([]Month{f.Month}, f.Longer...)
	if at := slices.IndexFunc(months, func(m Month) bool { return m.SampleTooSmall }); at >= 0 {
		note := fmt.Sprintf("With a window of %d s or more, one batch is larger than the sample of %s, so those write units are rough.",
			months[at].Window, terminal.Some(len(s.records), "record"))
		if !s.isFull() {
			note += fmt.Sprintf(" Give a sample of %s.", terminal.Some(whole(months[len(months)-1].BatchRecords), "record"))
		}
		notes = append(notes, note)
	}
	for _, schema := range s.Tables {
		if len(schema.Indexed) > 0 {
			return append(notes, "Indexes are left out. Each adds about one write unit for each KB that a write changes in it.")
		}
	}
	return notes
}
