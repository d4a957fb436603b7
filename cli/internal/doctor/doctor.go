// Package doctor reads a deployment, however it was made, and names its faults. Only Probe changes anything.
//
// Two rules hold for every check. A finding is ok only for what was read, and says what that was. A remedy that could
// lose or delete data says so, and is not offered at all while it is unclear which resource it would change.
package doctor

import (
	"context"
	"time"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/internal/deployment"
)

type examination struct {
	*deployment.Deployment
	Report
	reads

	// worker is nil if its function was not found.
	worker *worker
	// allMappings are those of the region, and nil if they were not listed.
	allMappings []mapping
	// pipeline is the deployed one or, if that cannot be read, the user's copy. It is nil without either.
	pipeline *edition
	// notStatusTable says that the table named as the status table is some other table, which doctor must leave alone.
	notStatusTable bool
}

// Examine needs only the deployment's table: it takes the other settings from the worker that writes there, and stores them
// in d. d.PipelineFile is the user's copy of the pipeline. scanTime bounds the scan of the status table, which may be large.
func Examine(ctx context.Context, d *deployment.Deployment, scanTime time.Duration) Report {
	e := &examination{Deployment: d}
	e.add("one mapping", e.findWorker(ctx))
	e.addOfWorker("settings", e.adoptSettings)
	e.checkMapping(ctx)
	e.add("other readers", e.judgeOtherReaders(ctx)...)
	e.checkFunction(ctx)
	e.checkPipeline()
	e.checkStream(ctx)
	e.checkTables(ctx)
	e.checkStatusTable(ctx)
	e.add("bucket", e.judgeBucket(ctx))
	e.add("dead-letter queue", e.judgeDeadLetters(ctx))
	e.addOneOfWorker("parking", func(w *worker) Finding { return e.judgeParking(ctx, w) })
	e.addOneOfWorker("job events", func(w *worker) Finding { return e.judgeEvents(ctx, w) })
	e.add("secrets", e.judgeSecrets(ctx)...)
	e.addOfWorker("role", func(w *worker) []Finding { return e.judgeRole(ctx, w) })
	e.addOfWorker("encryption keys", func(w *worker) []Finding { return e.judgeEncryption(ctx, w) })
	e.addOfWorker("alarms", func(w *worker) []Finding { return e.judgeAlarms(ctx, w) })
	e.checkUnfinished(ctx, scanTime)
	return e.Report
}

var noWorker = unchecked("the worker's function was not found")

func (e *examination) addOfWorker(check string, judge func(*worker) []Finding) {
	if e.worker == nil {
		e.add(check, noWorker)
		return
	}
	e.add(check, judge(e.worker)...)
}

func (e *examination) addOneOfWorker(check string, judge func(*worker) Finding) {
	e.addOfWorker(check, func(w *worker) []Finding { return []Finding{judge(w)} })
}

// adoptSettings replaces the command's settings by the worker's, because the later checks are about what the worker uses.
func (e *examination) adoptSettings(w *worker) (complaints []Finding) {
	differs := func(setting deployment.Setting, theirs string) {
		e.noProbe = "this command and the worker have different settings"
		complaints = append(complaints,
			fault("this command has the %s %s, but the worker uses %s", setting.Variable, *setting.Field(&e.Settings), theirs).
				fix("give this command %s %s, as the checks below do. Do not change the worker to match", setting.Flag, theirs))
	}
	for _, setting := range []deployment.Setting{deployment.StatusTable, deployment.Queue, deployment.Bucket} {
		ours, theirs := setting.Field(&e.Settings), w.variables[setting.Variable]
		if theirs == "" {
			complaints = append(complaints, fault("function %s has no %s, so the worker cannot start", w.name, setting.Variable).
				fix("set that variable on the function, and keep its other variables"))
			continue
		}
		if *ours != "" && *ours != theirs {
			differs(setting, theirs)
		}
		*ours = theirs
	}
	e.ParkQueueURL = w.variables[deployment.ParkQueue.Variable]
	if e.mapping != nil && !mappings.Mapping(*e.mapping).ReadsStream(e.Stream) {
		if e.Stream != "" {
			differs(deployment.Stream, e.mapping.stream())
		}
		e.Stream = e.mapping.stream()
	}
	return orElse(complaints, ok("the worker has the variables that it needs, and this command's settings agree with them"))
}
