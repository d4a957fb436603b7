// Package apply takes documents through the pipeline, the service and the writer. The consumer and
// the redrive share it, so a document is treated alike on both ways.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/writer"
)

// schemaLifetime is how soon a warm worker learns of a new index.
const schemaLifetime = 5 * time.Minute

// Applier applies documents to one table, one batch at a time.
type Applier struct {
	Pipeline *pipeline.Pipeline
	Writer   *writer.Writer
	Service  *service.Client // nil if the pipeline has none
	// Pace, if set, limits the documents a second. A round then takes only one burst of them.
	Pace *rate.Limiter

	schema      item.Schema
	builder     *pipeline.Builder
	describedAt time.Time
}

// Describe reads a table's keys.
func Describe(ctx context.Context, client *dynamodb.Client, table string, policy retry.Policy) (item.Schema, error) {
	out, err := retry.Fetch(ctx, policy, func(ctx context.Context) (*dynamodb.DescribeTableOutput, error) {
		return client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &table})
	})
	if err != nil {
		return item.Schema{}, fmt.Errorf("describing table %s: %w", table, err)
	}
	return item.SchemaOf(out.Table), nil
}

// Builder returns the builder for the table's keys. Call it before each batch.
func (a *Applier) Builder(ctx context.Context) (*pipeline.Builder, error) {
	if time.Since(a.describedAt) < schemaLifetime {
		return a.builder, nil
	}
	policy := a.Pipeline.Retry
	if a.builder != nil {
		policy.Attempts = 1 // The keys that are known will do for another while.
	}
	schema, err := Describe(ctx, a.Writer.Client, a.Writer.Table, policy)
	if err != nil && a.builder == nil {
		return nil, err
	}
	if a.describedAt = time.Now(); err == nil {
		a.schema, a.builder = schema, a.Pipeline.For(schema)
	}
	return a.builder, nil
}

// Report says what a round ran into.
type Report struct {
	writer.Report
	// Stop is why another round would not help the tasks that are still pending, or nil.
	Stop error
}

// Apply works on the pending tasks, which must be in shard order. Tasks that failed hold later merges
// back for as long as they are in the list: see writer.Write.
func (a *Applier) Apply(ctx context.Context, tasks []*pipeline.Task) Report {
	tasks, err := a.paced(ctx, tasks)
	if err != nil {
		return Report{Stop: retry.ErrOutOfTime}
	}
	serviceErr := a.callService(ctx, tasks)
	changes := make([]*change.Change, 0, len(tasks))
	unreached := map[item.Key]bool{}
	for _, task := range tasks {
		if task.Outcome == change.Pending && task.URL != "" {
			unreached[task.Key] = true
		}
		if task.Fields != nil && !unreached[task.Key] {
			changes = append(changes, &task.Change)
		}
	}
	report := Report{Report: a.Writer.Write(ctx, a.schema, changes)}
	report.Stop = cmp.Or(report.Fault, serviceErr)
	for _, c := range changes {
		if c.Outcome == change.Pending {
			report.Stop = cmp.Or(report.Stop, c.Err)
		}
	}
	return report
}

func (a *Applier) paced(ctx context.Context, tasks []*pipeline.Task) ([]*pipeline.Task, error) {
	if a.Pace == nil {
		return tasks, nil
	}
	end, pending := 0, 0
	for ; end < len(tasks) && pending < a.Pace.Burst(); end++ {
		if tasks[end].Outcome == change.Pending {
			pending++
		}
	}
	return tasks[:end], a.Pace.WaitN(ctx, pending)
}

// callService leaves a third of the time to the writes, or a slow service would let no document finish.
func (a *Applier) callService(ctx context.Context, tasks []*pipeline.Task) error {
	if a.Service == nil {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*2/3)
		defer cancel()
	}
	return a.Service.CallAll(ctx, a.builder, tasks)
}
