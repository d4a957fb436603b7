// Package trial runs the real worker on the embedded AWS: over one file, or for as long as it is wanted.
package trial

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/preload"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Setup describes the embedded deployment.
type Setup struct {
	Pipeline *pipeline.Pipeline
	// Keys come from check.ParseKeys.
	Keys   check.Keys
	Shards int32
	// PartitionUnits limits each partition key's write units a second. Zero means no limit.
	PartitionUnits int
	// Partitions, unless it is zero, gives that limit to so many partitions instead, in each table and each index.
	Partitions int
	// Items are in the tables from the start.
	Items preload.Tables
	// OutageFile, unless it is empty, makes every write to the user's tables fail for as long as that file exists.
	OutageFile string
	// Redeploy is for Serve. If it is nil, the worker keeps Pipeline.
	Redeploy *Redeploy
}

func (s Setup) provision(ctx context.Context, cloud *emulator.Cloud, name string) (*deployment.Deployment, error) {
	others := maps.Clone(s.Keys)
	delete(others, "")
	d, err := cloud.Provision(ctx, emulator.Stack{Name: name, Schema: s.Keys[""], Others: others, Shards: s.Shards, Pipeline: s.Pipeline})
	if err != nil {
		return nil, err
	}
	if err := emulator.Preload(ctx, d, s.Items); err != nil {
		return nil, err
	}
	limits := front.Conditions{Table: d.Table, PartitionUnits: s.PartitionUnits, Partitions: s.Partitions}
	if s.Partitions > 0 {
		limits.OtherTables = slices.Collect(maps.Keys(others))
	}
	if s.OutageFile != "" {
		limits.Script = outageWhileExists(s.OutageFile, d.StatusTable)
	}
	cloud.Set(limits)
	return d, nil
}

// Result is what became of a file.
type Result struct {
	Key        []string `json:"key"`
	Indexed    []string `json:"indexed"`
	Shards     int32    `json:"shards"`
	Written    int      `json:"written"`
	Superseded int      `json:"superseded"`
	Skipped    int      `json:"skipped"`
	Parked     int      `json:"parked"`
	Retries    int      `json:"retries"`
	Throttles  int      `json:"throttles"`
	WriteUnits int      `json:"writeUnits"`
	Items      int      `json:"items"`
	Seconds    float64  `json:"seconds"`
	Warnings   []string `json:"warnings"`
	// OtherTables counts the items of each table but the deployment's own.
	OtherTables map[string]int `json:"otherTables"`
	// SkippedByReason repeats the report's Skipped, which the number Skipped above hides in JSON.
	SkippedByReason jobstatus.Skips `json:"skippedByReason"`
	report.Report

	deployment *deployment.Deployment
}

// Progress is told how a run goes, from any goroutine.
type Progress struct {
	Settled func(documents int)
	Waiting func(retry.Outage)
}

// Run sends a file as one job, and returns when the worker has settled all of it.
func (s Setup) Run(ctx context.Context, job string, file record.Lines, progress Progress) (result Result, err error) {
	started := time.Now()
	var lines []record.Line
	for line, err := range file {
		if err != nil {
			return result, err
		}
		lines = append(lines, line)
	}
	s.Keys, err = s.inferKeys(ctx, lines)
	if err != nil {
		return result, err
	}
	cloud := emulator.New(emulator.Embedded())
	d, err := s.provision(ctx, cloud, "run-"+strings.ToLower(rand.Text()))
	if err != nil {
		return result, err
	}
	preloadUnits := cloud.Usage(d.Table).Units
	sender := producer.Sender{
		Client:    kinesis.NewFromConfig(d.AWS),
		Stream:    d.Stream,
		Status:    d.Status(),
		Transform: s.Pipeline,
		Schema:    s.Keys[""],
		Job:       job,
		Unmetered: true,
	}
	send := func(ctx context.Context) error {
		_, err := sender.Send(ctx, record.LinesOf(lines))
		return err
	}
	if err := work(ctx, d, send, func(summary consumer.Summary) { progress.Settled(result.add(summary)) }, progress.Waiting); err != nil {
		return result, err
	}
	jobReport, err := report.Read(ctx, d.Status(), job)
	if err != nil {
		return result, err
	}
	result.setReport(jobReport)
	result.deployment = d
	err = result.countItems(ctx, s.Keys)
	result.Key, result.Indexed = check.Describe(s.Keys[""].Key), check.Describe(s.Keys[""].Indexed)
	result.Shards, result.WriteUnits = s.Shards, cloud.Usage(d.Table).Units-preloadUnits
	result.Seconds = time.Since(started).Round(time.Millisecond).Seconds()
	return result, err
}

// inferKeys limits the time for a Go transform, because it is called for one document at a time and may be slow.
func (s Setup) inferKeys(ctx context.Context, lines []record.Line) (check.Keys, error) {
	if s.Pipeline.Traits().Code {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
	}
	return s.Keys.Infer(ctx, s.Pipeline, s.Items, lines)
}

func (r *Result) setReport(jobReport report.Report) {
	r.Report, r.SkippedByReason = jobReport, jobReport.Skipped
}

func (r *Result) countItems(ctx context.Context, keys check.Keys) (err error) {
	r.OtherTables = map[string]int{}
	for table := range keys {
		if table == "" {
			r.Items, err = emulator.Count(ctx, r.deployment, r.deployment.Table)
		} else {
			r.OtherTables[table], err = emulator.Count(ctx, r.deployment, table)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Table reads a table's final items, in key order. The deployment's own has the empty name.
func (r Result) Table(ctx context.Context, name string) ([]item.Item, error) {
	if _, known := r.OtherTables[name]; name != "" && !known {
		return nil, fmt.Errorf("no write names the table %s", name)
	}
	return emulator.ItemsOf(ctx, r.deployment, cmp.Or(name, r.deployment.Table))
}

func (r *Result) add(summary consumer.Summary) (settled int) {
	r.Written += summary.Outcomes[change.Written]
	r.Superseded += summary.Outcomes[change.Superseded]
	r.Skipped += summary.Outcomes[change.Skipped]
	r.Retries, r.Throttles = r.Retries+summary.Retries, r.Throttles+summary.Throttles
	r.Parked += summary.Outcomes[change.Parked]
	return summary.Finished()
}

// Print writes the result for a terminal.
func (r Result) Print(page *terminal.Page) {
	page.Line("%s through %s in %.1f s, into a table with the key %s",
		terminal.Some(r.Processed, "record"), terminal.Some(int(r.Shards), "shard"), r.Seconds, strings.Join(r.Key, ", "))
	if len(r.Indexed) > 0 {
		page.Line("Index keys: %s", strings.Join(r.Indexed, ", "))
	}
	page.Line("")
	page.Row(r.Written, "written")
	page.Row(r.Superseded, "superseded by a later record for the same item")
	page.RowIfAny(r.Skipped, "skipped")
	page.Row(int(r.Failed), "dead-lettered")
	page.RowIfAny(r.Parked, "parked for a while behind a hot key")
	page.Row(r.Retries, "calls retried, with "+terminal.Some(r.Throttles, "throttle"))
	page.Row(r.Items, "items in the table, for "+terminal.Some(r.WriteUnits, "write unit"))
	for _, table := range slices.Sorted(maps.Keys(r.OtherTables)) {
		page.Row(r.OtherTables[table], "items in table "+table)
	}
	for _, c := range r.Causes {
		c.Print(page)
	}
	page.Line("")
	report.PrintStatus(page, r.Status)
}
