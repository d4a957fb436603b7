package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/item"
)

const (
	// fewestWriteUnits writes the template's batch of 1,000 small items in the 50 s that an invocation has for writing.
	fewestWriteUnits = 20
	statusExpiry     = "expiresAt"
)

// dataTables are the deployment's own table and the others that the pipeline names.
func (e *examination) dataTables() []string {
	if e.pipeline == nil {
		return []string{e.Table}
	}
	others := slices.DeleteFunc(e.pipeline.Traits().Tables, func(table string) bool { return table == e.Table })
	return append([]string{e.Table}, others...)
}

func (e *examination) checkTables(ctx context.Context) {
	names := []string{""} // The pipeline knows the deployment's own table by the empty name.
	if e.pipeline == nil {
		e.add("table TTL", unchecked("there is no pipeline to compare it with"))
	} else {
		names = append(names, e.pipeline.Traits().Tables...)
	}
	for _, named := range names {
		table := cmp.Or(named, e.Table)
		e.add("table key", e.judgeKey(ctx, named))
		e.add("table capacity", e.judgeCapacity(ctx, table))
		if e.pipeline != nil && len(e.pipeline.ExpiryAttributes(named)) > 0 {
			e.add("table TTL", e.judgeExpiry(ctx, table, e.pipeline.ExpiryAttributes(named)...))
		}
	}
}

func (e *examination) judgeKey(ctx context.Context, named string) Finding {
	table := cmp.Or(named, e.Table)
	described, err := e.readTable(ctx, table)
	if err != nil {
		return unread("table "+table, "dynamodb:DescribeTable", err)
	}
	schema := item.SchemaOf(described)
	has := "table " + table + " has the key " + describeKey(schema)
	if e.pipeline == nil {
		return unchecked("%s, and there is no pipeline to compare it with", has)
	}
	const sample = "try it on some records with sluice check FILE"
	switch fit := e.pipeline.Fit(named, schema); {
	case fit.Impossible != nil && e.worker != nil && e.worker.isLocal():
		return fault("%s, and %v", has, fit.Impossible).fix("start sluice local with the --key that the pipeline sets, or correct the pipeline")
	case fit.Impossible != nil:
		return fault("%s, and %v", has, fit.Impossible).fix("correct %s, and %s", e.pipeline.name(), sample)
	case len(fit.Unused) > 0 && len(fit.FromDocuments) > 0:
		return warning("%s, but %s sets %s and leaves %s to the documents",
			has, e.pipeline.name(), strings.Join(fit.Unused, " and "), strings.Join(fit.FromDocuments, " and ")).
			fix("have the pipeline set the table's own key, and %s", sample)
	case len(fit.FromDocuments) > 0:
		return ok("%s; each document must have %s, unless Go code sets the key", has, strings.Join(fit.FromDocuments, " and "))
	}
	return ok("%s, which %s sets", has, e.pipeline.name())
}

// judgeCapacity checks that a table takes writes at all, and at more than a trickle.
func (e *examination) judgeCapacity(ctx context.Context, table string) Finding {
	described, err := e.readTable(ctx, table)
	if err != nil {
		return unchecked("table %s was not read", table)
	}
	switch status := described.TableStatus; status {
	case types.TableStatusActive, types.TableStatusUpdating:
	case types.TableStatusInaccessibleEncryptionCredentials:
		return fault("DynamoDB cannot use the KMS key of table %s, so it refuses every write", table).
			fix("enable the key, and let DynamoDB use it again")
	default:
		return fault("table %s is %s, and takes no writes", table, status).fix("if it is being created or restored, wait; otherwise restore it")
	}
	narrowest, units := "table "+table, writeLimit(described.ProvisionedThroughput, described.OnDemandThroughput)
	for _, index := range described.GlobalSecondaryIndexes {
		if limit := writeLimit(index.ProvisionedThroughput, index.OnDemandThroughput); limit > 0 && (units == 0 || limit < units) {
			narrowest, units = fmt.Sprintf("index %s of table %s", aws.ToString(index.IndexName), table), limit
		}
	}
	switch {
	case units == 0:
		return ok("table %s is on-demand, with no maximum of its own", table)
	case units < fewestWriteUnits:
		return warning("%s takes only %s a second, so the worker falls behind on all but a trickle of records",
			narrowest, terminal.Some(units, "write unit")).
			fix("unless auto scaling does it for you, raise that limit or use on-demand capacity. Either changes the table's bill")
	}
	return ok("%s takes %s a second; doctor does not compare that with your traffic", narrowest, terminal.Some(units, "write unit"))
}

// writeLimit is zero for no limit. An on-demand table has 0 provisioned units, and a maximum of -1 once that was removed.
func writeLimit(provisioned *types.ProvisionedThroughputDescription, onDemand *types.OnDemandThroughput) int64 {
	if provisioned != nil && aws.ToInt64(provisioned.WriteCapacityUnits) > 0 {
		return *provisioned.WriteCapacityUnits
	}
	if onDemand != nil {
		return max(aws.ToInt64(onDemand.MaxWriteRequestUnits), 0)
	}
	return 0
}

// judgeExpiry checks that a table's TTL is on each of the attributes. A table has one TTL, so two names are a fault.
func (e *examination) judgeExpiry(ctx context.Context, table string, attributes ...string) Finding {
	out, err := fetch(ctx, e.DynamoDB.DescribeTimeToLive, &dynamodb.DescribeTimeToLiveInput{TableName: &table})
	if err != nil {
		return unread("table "+table, "dynamodb:DescribeTimeToLive", err)
	}
	ttl := out.TimeToLiveDescription
	enabled := ttl.TimeToLiveStatus == types.TimeToLiveStatusEnabled || ttl.TimeToLiveStatus == types.TimeToLiveStatusEnabling
	for _, wanted := range attributes {
		switch actual := aws.ToString(ttl.AttributeName); {
		case !enabled:
			return fault("table %s has no TTL, so items with %s never expire", table, wanted).
				fix("TTL deletes every item whose %s is in the past, whoever wrote it. If you want that: "+
					"aws dynamodb update-time-to-live --table-name %s --time-to-live-specification %s",
					wanted, table, terminal.Quote("Enabled=true,AttributeName="+wanted))
		case actual != wanted && table == e.StatusTable:
			return fault("table %s has its TTL on %s, but Sluice writes %s, so Sluice's items never expire", table, actual, wanted).
				fix("check that the table is Sluice's alone. If it is, move its TTL to %s", wanted)
		case actual != wanted:
			return fault("table %s has its TTL on %s, but Sluice writes %s, so those items never expire", table, actual, wanted).
				fix("set the pipeline's ttl attribute to %s. Moving the table's TTL would change which of its other items are deleted", actual)
		}
	}
	return ok("table %s expires items by %s", table, attributes[0])
}

func (e *examination) checkStatusTable(ctx context.Context) {
	const key, expiry, capacity = "status table key", "status table TTL", "status table capacity"
	found := e.judgeStatusKey(ctx)
	e.add(key, found)
	switch found.Verdict {
	case OK:
		e.add(expiry, e.judgeExpiry(ctx, e.StatusTable, statusExpiry))
		e.add(capacity, e.judgeCapacity(ctx, e.StatusTable))
	case Fault:
		e.notStatusTable, e.noProbe = true, "the worker has no status table to count it in"
		e.add(expiry, noStatusTable)
		e.add(capacity, noStatusTable)
	default:
		e.add(expiry, unchecked("the status table was not read"))
		e.add(capacity, unchecked("the status table was not read"))
	}
}

var noStatusTable = unchecked("the worker has no proper status table")

func (e *examination) judgeStatusKey(ctx context.Context) Finding {
	if e.StatusTable == "" {
		return unnamed(deployment.StatusTable)
	}
	const own = "create a table for Sluice alone, with the string keys pk and sk and TTL on " + statusExpiry +
		", and name it in the worker's STATUS_TABLE_NAME"
	if slices.ContainsFunc(e.dataTables(), func(table string) bool { return e.tableARN(table) == e.tableARN(e.StatusTable) }) {
		return fault("table %s is both the status table and a table for your data, so Sluice's own items get mixed with yours", e.StatusTable).
			fix("do not turn on TTL there, which could delete your items. Wait until the worker is idle, "+
				"run sluice pause, %s. The new table starts without the old job counts and tombstones", own)
	}
	described, err := e.readTable(ctx, e.StatusTable)
	if err != nil {
		return unread("table "+e.StatusTable, "dynamodb:DescribeTable", err)
	}
	schema := item.SchemaOf(described)
	wanted := []item.KeyAttribute{{Name: "pk", Type: types.ScalarAttributeTypeS}, {Name: "sk", Type: types.ScalarAttributeTypeS, Sort: true}}
	if !slices.Equal(schema.Key, wanted) {
		return fault("table %s has the key %s, so the worker cannot note its progress there", e.StatusTable, describeKey(schema)).fix(own)
	}
	return ok("table %s has the key %s, as Sluice needs", e.StatusTable, describeKey(schema))
}

// tableARN takes a table's name or its ARN. Without a worker, whose account it needs, it returns what it was given.
func (e *examination) tableARN(table string) string {
	if e.worker == nil || strings.HasPrefix(table, "arn:") {
		return table
	}
	return e.worker.arnOf("dynamodb", "table/"+table)
}

func describeKey(schema item.Schema) string {
	var parts []string
	for _, attribute := range schema.Key {
		parts = append(parts, attribute.Name+":"+string(attribute.Type))
	}
	return strings.Join(parts, ",")
}
