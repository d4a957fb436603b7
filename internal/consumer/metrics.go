package consumer

import (
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/retry"
)

// WriteMetrics writes the summary as one line of CloudWatch's Embedded Metric Format.
func (s Summary) WriteMetrics(out io.Writer, function string) error {
	type definition struct{ Name, Unit string }
	type directive struct {
		Namespace  string
		Dimensions [][]string
		Metrics    []definition
	}
	type metadata struct {
		Timestamp         int64
		CloudWatchMetrics []directive
	}
	line := map[string]any{"FunctionName": function}
	metrics := directive{Namespace: "Sluice", Dimensions: [][]string{{"FunctionName"}}}
	add := func(name string, value int) {
		line[name], metrics.Metrics = value, append(metrics.Metrics, definition{name, "Count"})
	}
	add("Written", s.Outcomes[change.Written])
	add("Superseded", s.Outcomes[change.Superseded])
	add("Skipped", s.Outcomes[change.Skipped])
	add("Missed", s.Missed)
	add("Invalid", s.Outcomes[change.Invalid])
	add("Rejected", s.Outcomes[change.Rejected])
	add("Exhausted", s.Outcomes[change.Exhausted])
	add("Retries", s.Retries)
	add("Throttles", s.Throttles)
	add("BatchesHandedBack", min(s.HandedBack, 1))
	once := map[bool]int{true: 1}
	add("DeploymentFaults", once[retry.Classify(s.Cause) == retry.Deployment])
	add("Outages", once[s.Waited])
	// Each metric is billed, so these appear only when they have something to count.
	addIfAny := func(name string, value int) {
		if value > 0 {
			add(name, value)
		}
	}
	addIfAny("Unmatched", s.Unmatched)
	addIfAny("Parked", s.Outcomes[change.Parked])
	addIfAny("ParcelsFailed", once[s.parcelFailed()])
	if s.Drain {
		add("Drained", s.Finished())
		line["BacklogAge"] = int(s.BacklogAge.Seconds())
		metrics.Metrics = append(metrics.Metrics, definition{"BacklogAge", "Seconds"})
	}
	line["_aws"] = metadata{Timestamp: time.Now().UnixMilli(), CloudWatchMetrics: []directive{metrics}}
	return json.NewEncoder(out).Encode(line)
}

// parcelFailed reports whether a parcel went back to its queue with none of its documents finished. Waiting for its turn is no failure.
func (s Summary) parcelFailed() bool {
	_, waits := errors.AsType[*notYetError](s.Cause)
	return s.Drain && s.Cause != nil && !waits && s.Finished() == 0
}
