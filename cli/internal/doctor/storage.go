package doctor

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	tabletypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	streamtypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/stream"
)

const (
	// longestPause is what the template allows for Lambda's wait between two attempts at a batch.
	longestPause = time.Minute
	// fewestRetries lets a batch be handed back through the default hold of an outage.
	fewestRetries = 20
	statusExpiry  = "expiresAt"
)

func (e *examination) checkStream(ctx context.Context, w *worker) {
	const order, retention = "stream order", "stream retention"
	if e.Stream == "" {
		e.add(order, unnamed(deployment.Stream))
		e.add(retention, unnamed(deployment.Stream))
		return
	}
	name, arn := stream.Address(e.Stream)
	request := &kinesis.DescribeStreamSummaryInput{StreamName: name, StreamARN: arn}
	out, err := fetch(ctx, kinesis.NewFromConfig(e.AWS).DescribeStreamSummary, request)
	if err != nil {
		e.add(order, unread("stream "+e.Stream, "kinesis:DescribeStreamSummary", err))
		e.add(retention, unchecked("the stream was not read"))
		return
	}
	e.add(order, judgeOrder(out.StreamDescriptionSummary.RecordDistributionStrategy))
	e.add(retention, judgeRetention(aws.ToInt32(out.StreamDescriptionSummary.RetentionPeriodHours), w))
}

func judgeOrder(strategy streamtypes.RecordDistributionStrategy) Finding {
	if strategy == streamtypes.RecordDistributionStrategyAuto {
		return warning("the stream's record distribution is AUTO, so an item's records have no order").
			mend("name a version in the pipeline, or distribute by USER_PARTITION_KEY")
	}
	return ok("a partition key keeps to one shard")
}

func judgeRetention(hours int32, w *worker) Finding {
	if w == nil {
		return unchecked("it is %d hours, and the mapping's retries are not known", hours)
	}
	attempt := time.Duration(w.timeoutSeconds)*time.Second + longestPause
	fitting := min(int32(time.Duration(hours)*time.Hour*9/10/attempt), 10_000) //nolint:gosec // Even a year's attempts fit in an int32.
	remedy := w.update("--maximum-retry-attempts " + strconv.Itoa(int(fitting)))
	switch retries := *cmp.Or(w.MaximumRetryAttempts, aws.Int32(-1)); {
	case retries < 0:
		return fault("the mapping retries without end, so a batch that keeps failing expires after %d hours, "+
			"and never reaches the bucket", hours).
			mend("%s", remedy)
	case retries > fitting:
		return warning("%d hours is short for %d retries: a batch that keeps failing may expire before it reaches the bucket", hours, retries).
			mend("keep the stream's records for longer, or: %s", remedy)
	case retries < fewestRetries:
		return warning("after only %d retries, an outage sends batches to the bucket, where they wait for a redrive", retries).mend("%s", remedy)
	default:
		return ok("%d hours outlast the mapping's %d retries", hours, retries)
	}
}

func (e *examination) schemaOf(ctx context.Context, table string) (item.Schema, error) {
	out, err := fetch(ctx, e.DynamoDB.DescribeTable, &dynamodb.DescribeTableInput{TableName: &table})
	if err != nil {
		return item.Schema{}, err
	}
	return item.SchemaOf(out.Table), nil
}

// judgeExpiry checks that a table's TTL is on each of the attributes. A table has one TTL, so two names are a fault.
func (e *examination) judgeExpiry(ctx context.Context, table string, attributes ...string) Finding {
	out, err := fetch(ctx, e.DynamoDB.DescribeTimeToLive, &dynamodb.DescribeTimeToLiveInput{TableName: &table})
	if err != nil {
		return unread("table "+table, "dynamodb:DescribeTimeToLive", err)
	}
	ttl := out.TimeToLiveDescription
	enabled := ttl.TimeToLiveStatus == tabletypes.TimeToLiveStatusEnabled || ttl.TimeToLiveStatus == tabletypes.TimeToLiveStatusEnabling
	for _, wanted := range attributes {
		switch actual := aws.ToString(ttl.AttributeName); {
		case !enabled:
			return fault("table %s has no TTL, so items with %s never expire", table, wanted).
				mend("aws dynamodb update-time-to-live --table-name %s --time-to-live-specification Enabled=true,AttributeName=%s", table, wanted)
		case actual != wanted:
			return fault("table %s has its TTL on %s, and Sluice writes %s", table, actual, wanted).mend("make the two the same")
		}
	}
	return ok("table %s expires items by %s", table, attributes[0])
}

func (e *examination) checkStatusTable(ctx context.Context) {
	const key, expiry = "status table key", "status table TTL"
	if e.StatusTable == "" {
		e.add(key, unnamed(deployment.StatusTable))
		e.add(expiry, unnamed(deployment.StatusTable))
		return
	}
	wanted := []item.KeyAttribute{
		{Name: "pk", Type: tabletypes.ScalarAttributeTypeS},
		{Name: "sk", Type: tabletypes.ScalarAttributeTypeS, Sort: true},
	}
	switch schema, err := e.schemaOf(ctx, e.StatusTable); {
	case err != nil:
		e.add(key, unread("table "+e.StatusTable, "dynamodb:DescribeTable", err))
	case !slices.Equal(schema.Key, wanted):
		e.add(key, fault("table %s has the key %s", e.StatusTable, describeKey(schema)).
			mend("give the worker a table with the string keys pk and sk"))
	default:
		e.add(key, ok("%s", describeKey(schema)))
	}
	e.add(expiry, e.judgeExpiry(ctx, e.StatusTable, statusExpiry))
}

func describeKey(schema item.Schema) string {
	var parts []string
	for _, attribute := range schema.Key {
		parts = append(parts, attribute.Name+":"+string(attribute.Type))
	}
	return strings.Join(parts, ",")
}
