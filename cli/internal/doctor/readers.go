package doctor

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/internal/deployment"
)

// judgeOtherReaders has a finding for every mapping on the stream or on the queues that is not the worker's own.
func (e *examination) judgeOtherReaders(ctx context.Context) (found []Finding) {
	switch {
	case e.allMappings == nil:
		return []Finding{unchecked("the list of mappings was not read")}
	case e.worker == nil: // Any of the mappings could be the worker's, and no remedy may disable that.
		return []Finding{noWorker}
	case e.Stream == "":
		found = append(found, unnamed(deployment.Stream))
	}
	if e.QueueURL == "" {
		found = append(found, unnamed(deployment.Queue))
	}
	for _, m := range e.allMappings {
		switch listed := mappings.Mapping(m); {
		case e.mapping != nil && aws.ToString(m.UUID) == aws.ToString(e.mapping.UUID):
		case e.mapping == nil && m.readsKinesis() && e.worker.isTargetOf(m):
			found = append(found, unchecked("%s could not be read, and may be the worker", m.describe()))
		case e.readsOurStream(m):
			found = append(found, e.judgeStreamReader(ctx, m))
		case listed.ReadsQueue(e.QueueURL):
			found = append(found, judgeQueueReader(m, "dead-letter queue", "dead letters, so they cannot be redriven"))
		case listed.ReadsQueue(e.ParkQueueURL) && !e.worker.isTargetOf(m):
			found = append(found, judgeQueueReader(m, "parking queue", "parcels, so the worker never writes their documents"))
		}
	}
	return orElse(found, ok("no other mapping in this account reads the stream or the queues"))
}

// readsOurStream prefers the ARN, because a stream of another account may have the same name.
func (e *examination) readsOurStream(m mapping) bool {
	if e.mapping != nil {
		return m.stream() == e.mapping.stream()
	}
	return e.Stream != "" && mappings.Mapping(m).ReadsStream(e.Stream)
}

func (e *examination) judgeStreamReader(ctx context.Context, m mapping) Finding {
	if m.paused() {
		return ok("%s also reads the stream, but is disabled", m.describe())
	}
	remedy := "if it is the handler that Sluice replaces, disable it as Sluice's docs/cutover.md says: " + m.update("--no-enabled") +
		" ; if it has another purpose, leave it"
	other, err := e.describe(ctx, m)
	if isMissing(err) {
		return ok("%s also reads the stream, but the function has been deleted", m.describe())
	}
	if err == nil {
		// The name may be all of a value, the end of an ARN, or part of some JSON.
		table := regexp.MustCompile(`(^|[^\w.-])` + regexp.QuoteMeta(e.Table) + `($|[^\w.-])`)
		for _, variable := range slices.Sorted(maps.Keys(other.variables)) {
			if table.MatchString(other.variables[variable]) {
				return fault("%s also reads the stream, and its variable %s names table %s. If it writes there, it overwrites the worker's items",
					m.describe(), variable, e.Table).fix("%s", remedy)
			}
		}
	}
	return warning("%s also reads the stream, and doctor cannot tell whether it writes to table %s", m.describe(), e.Table).fix("%s", remedy)
}

func judgeQueueReader(m mapping, queue, loss string) Finding {
	if m.paused() {
		return ok("%s reads the %s, but is disabled", m.describe(), queue)
	}
	return fault("%s reads the %s. Lambda then deletes the %s", m.describe(), queue, loss).fix("%s", m.update("--no-enabled"))
}
