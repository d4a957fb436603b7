package doctor

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
)

// worker is a function that may be Sluice's.
type worker struct {
	types.FunctionConfiguration
	// arn is the function as its mappings name it, perhaps with an alias.
	arn           arn.ARN
	name, codeURL string
	variables     map[string]string
	// code is nil until the zip has been downloaded.
	code *zip.Reader
}

func (w *worker) isLocal() bool { return w.Runtime == emulator.InProcess }

func (w *worker) timeoutSeconds() int { return int(aws.ToInt32(w.Timeout)) }

// unqualified is the function's ARN without an alias or a version.
func (w *worker) unqualified() string { return w.arnOf("lambda", "function:"+w.name) }

// arnOf names a resource in the worker's account and region.
func (w *worker) arnOf(service, resource string) string {
	of := w.arn
	of.Service, of.Resource = service, resource
	return of.String()
}

// isSluice tells Sluice's worker from an older handler of the same table, whose variables and mapping doctor must not correct.
// Two of the other variables are enough, so that a worker that has lost one of them is still found.
func (w *worker) isSluice() bool {
	has := func(setting deployment.Setting) bool { return w.variables[setting.Variable] != "" }
	return has(deployment.StatusTable) || has(deployment.Queue) && has(deployment.Bucket)
}

// mappingFrom finds the worker's mapping from an event source, and prefers one that is running.
func (e *examination) mappingFrom(source string) (found *mapping) {
	for _, m := range e.allMappings {
		if e.worker.isTargetOf(m) && m.source() == source && (found == nil || found.paused()) {
			found = &m
		}
	}
	return found
}

// writer is a mapping from Kinesis whose function has the table in TABLE_NAME.
type writer struct {
	mapping *mapping
	worker  *worker
}

// findWorker looks among all the region's mappings for those whose function names the table. It sets e.worker and e.mapping.
func (e *examination) findWorker(ctx context.Context) Finding {
	listed, err := mappings.List(ctx, lambda.NewFromConfig(e.AWS), briefRetry(), nil)
	if err != nil {
		return notRead("the list of mappings", "lambda:ListEventSourceMappings", err)
	}
	e.allMappings = make([]mapping, len(listed))
	for i, m := range listed {
		e.allMappings[i] = mapping(m)
	}
	writers, unreadFunction := e.findWriters(ctx)
	ours := slices.DeleteFunc(slices.Clone(writers), func(w writer) bool { return !w.worker.isSluice() })
	if len(ours) == 0 {
		return e.findWorkerWithoutMapping(ctx, unreadFunction)
	}
	best := slices.MaxFunc(ours, func(a, b writer) int { return e.likeness(a) - e.likeness(b) })
	e.worker, e.mapping = best.worker, best.mapping
	var rivals []string
	for _, w := range writers {
		if w != best && !w.mapping.paused() {
			rivals = append(rivals, w.mapping.describe())
		}
	}
	switch {
	case len(rivals) > 0 && !e.mapping.paused():
		return fault("beside the worker, %s has %s=%s. The two can overwrite each other's items, and count a record twice",
			strings.Join(rivals, " and "), deployment.Table.Variable, e.Table).
			fix("decide which should write to the table, and disable the other's mapping. Its stream is then no longer written there")
	case len(rivals) > 0:
		return warning("the worker is paused, and %s has %s=%s", strings.Join(rivals, " and "), deployment.Table.Variable, e.Table).
			fix("disable that mapping before you resume the worker, or both will write to the table")
	case unreadFunction != nil:
		return *unreadFunction
	}
	return ok("of the enabled mappings from Kinesis, none but the worker's has a function with %s=%s", deployment.Table.Variable, e.Table)
}

// findWriters also returns the finding for a function that it could not read, if there is one.
func (e *examination) findWriters(ctx context.Context) (writers []writer, unreadFunction *Finding) {
	for i, m := range e.allMappings {
		if !m.readsKinesis() {
			continue
		}
		switch w, err := e.describe(ctx, m); {
		case err == nil && w.variables[deployment.Table.Variable] == e.Table:
			writers = append(writers, writer{&e.allMappings[i], w})
		case err != nil && !isMissing(err): // A mapping outlives its function.
			unreadFunction = new(notRead("function "+m.functionName()+", which may write to the table,", "lambda:GetFunction", err))
		}
	}
	return writers, unreadFunction
}

// findWorkerWithoutMapping finds the function by the parking queue's mapping, so that it can be checked before it reads a stream.
func (e *examination) findWorkerWithoutMapping(ctx context.Context, unreadFunction *Finding) Finding {
	const create = "if the stack has CreateMapping=false, check its StartingPosition, and deploy it with CreateMapping=true. " +
		"If another handler has applied records after that position, counters will count those again"
	for _, m := range e.allMappings {
		if !mappings.Mapping(m).ReadsQueue(e.ParkQueueURL) {
			continue
		}
		if w, err := e.describe(ctx, m); err == nil && w.isSluice() && w.variables[deployment.Table.Variable] == e.Table {
			e.worker = w
		}
	}
	// A mapping may name the worker with an alias that the credentials cannot read.
	mayBeOurs := func(m mapping) bool { return m.readsKinesis() && (e.worker == nil || e.worker.isTargetOf(m)) }
	if unreadFunction != nil && slices.ContainsFunc(e.allMappings, mayBeOurs) {
		return *unreadFunction
	}
	e.noProbe = "no mapping would give it to the worker"
	if e.worker != nil {
		return fault("function %s has no mapping from a Kinesis stream, so it gets no records", e.worker.name).fix(create)
	}
	return fault("no mapping from Kinesis leads to a Sluice worker with %s=%s", deployment.Table.Variable, e.Table).
		fix("check the region and the table's name; " + create)
}

// likeness ranks the workers of one table by how well they match what the command was given.
func (e *examination) likeness(w writer) (rank int) {
	status := w.worker.variables[deployment.StatusTable.Variable]
	for _, sign := range []bool{status != "" && status == e.StatusTable, status != "", !w.mapping.paused()} {
		rank *= 2
		if sign {
			rank++
		}
	}
	return rank
}

// describe reads a mapping's function.
func (e *examination) describe(ctx context.Context, m mapping) (*worker, error) {
	out, err := e.readFunction(ctx, m.function())
	if err != nil {
		return nil, err
	}
	w := &worker{FunctionConfiguration: *out.Configuration, name: aws.ToString(out.Configuration.FunctionName)}
	w.codeURL = aws.ToString(cmp.Or(out.Code, new(types.FunctionCodeLocation)).Location)
	if w.Environment != nil {
		if w.Environment.Error != nil {
			return nil, errors.New(aws.ToString(w.Environment.Error.Message))
		}
		w.variables = w.Environment.Variables
	}
	w.arn, err = arn.Parse(m.function())
	return w, err
}

// isTargetOf reports whether a mapping leads to the worker's function, under any alias or version.
func (w *worker) isTargetOf(m mapping) bool {
	return strings.HasPrefix(m.function()+":", w.unqualified()+":")
}
