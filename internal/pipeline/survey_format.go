package pipeline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/pipeline/format"
)

// This file has a survey's warnings of documents that are misread, and make no dead letter.

// formatAdvice completes the sentence "3 of 5 documents".
var formatAdvice = map[format.Format]string{
	format.DynamoDB: `are in DynamoDB's typed JSON, and a value such as {"N":"3"} would be stored as a map; ` +
		`add the line "format: dynamodb" to the pipeline file, and its paths see the item's plain values`,
	format.Debezium: `are Debezium change events, whose placeholder for a large column would be stored as its value; ` +
		`add the line "format: debezium" to the pipeline file, and its paths see the row`,
	format.DMS: `are records of AWS DMS, and a row whose key changes would keep its old item; ` +
		`add the line "format: dms" to the pipeline file, and its paths see the row`,
}

// lacksSchema completes the same sentence.
const lacksSchema = `are Debezium events with no schema, and with values that may need one: a decimal is then stored as base64, ` +
	`such as "B8s=" for 19.95, and a date or a time as a bare number; set the converter's schemas.enable to true`

func (v *Survey) findUnloggedKey(w *write, r *reading) {
	if column := v.p.unloggedKeyColumn(w, r, v.keyOf(w.table)); column != "" {
		v.misreads[fmt.Sprintf("seem to lack the old value of column %s, which is in the item's key, so an old item may stay; %s%s",
			column, r.row.Remedy(), r.immutableAdvice(column))]++
	}
}

// Formats has a warning for each well-known format that the pipeline takes for plain JSON.
func (v *Survey) Formats() (warnings []string) {
	for _, f := range slices.Sorted(maps.Keys(v.guessed)) {
		if f != format.JSON {
			warnings = append(warnings, fmt.Sprintf("%d of %d documents %s", v.guessed[f], v.readable, formatAdvice[f]))
		}
	}
	return warnings
}

func (v *Survey) misreadWarnings() (warnings []string) {
	for _, advice := range slices.Sorted(maps.Keys(v.misreads)) {
		// A document is counted once for each of its writes.
		warnings = append(warnings, fmt.Sprintf("%d of %d documents %s", min(v.misreads[advice], v.readable), v.readable, advice))
	}
	return warnings
}
