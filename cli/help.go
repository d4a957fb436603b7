package cli

import "github.com/alecthomas/kong"

// longHelp has the help of the flags whose struct tags would be too long for a line. A tag names its text as ${name}.
var longHelp = kong.Vars{
	"check_key_help":    "The table's key, in place of a deployed table's (default: pk,sk). A name may end in :S, :N or :B.",
	"embedded_key_help": "The table's key (default: pk,sk). A name may end in :S, :N or :B to give its type.",
	"table_key_help":    "The key of another table that the pipeline writes to (default: the names in --key). It can be repeated.",
	"index_help": "Give the table a global index on each of these attributes. A name may end in :S, :N or :B to give its type. " +
		"Its writes are throttled only with --partitions.",
	"items_help":  "The items that the table starts with, such as a --dump or a table's export. It can be repeated.",
	"output_help": "Write the dead letters here, and the summary to stdout (default: stdout and stderr).",
	"force_help": "Redrive even if the dead letters or abandoned batches failed under a different pipeline, " +
		"if the pipeline has guard: false, if it merges and part of the queue could not be read, " +
		"or if a batch may begin inside a KPL aggregate that has expired or is too large. " +
		"If a dead letter's batch still has counter updates to make, wait 15 s for the worker, and then make them.",
	"on_conflict_help": "Keep the stored values, or overwrite them, where Sluice cannot tell which are newer: " +
		"a later merge or update has changed the dead letter's item, or the item's own version cannot be compared.",
	"reason_help": "Only those that are invalid (Sluice refused the document), " +
		"rejected (DynamoDB, the service or the stored item refused it) or exhausted (it ran out of attempts).",
	"before_start_help": "Also apply the stream's records from --since on that the worker never got, because its mapping started after them.",
	"file_help":         "JSON Lines, a JSON array, CSV, TSV or .xlsx, compressed or not; - for stdin; or an s3:// object or prefix.",
	"read_limit_help":   "The share of each shard's read limits to use, in calls and in bytes (default: 50%). The worker needs the rest.",
	"lag_help":          "How far your own handler may be behind the stream (default: 30s). It is not used once Sluice's worker has run.",
	"was_help":          "The pipeline file that was wrong, or for Go code the earlier build of this command.",
	"assume_new_help": "Assume that the items and attributes did not exist before the old pipeline wrote them. " +
		"The replay then reads no earlier records, and removes those items and attributes instead of listing them as not exact.",
	"since_help": "Only records that arrived from then on: a time such as 2026-03-01T09:30:00Z, or how long ago, such as 90m or 2d.",
	"before_help": "With --parcels: the time of the purge, or how long ago it was, such as 90m. " +
		"Parcels from before it are given up, whatever the queue contains. Without it, the queue must be empty.",
}
