package emulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
)

// StringKeys is the key of the status table, and the default for a target table.
var StringKeys = item.Schema{Key: []item.KeyAttribute{
	{Name: "pk", Type: types.ScalarAttributeTypeS}, {Name: "sk", Type: types.ScalarAttributeTypeS, Sort: true},
}}

// Stack describes the resources of a deployment.
type Stack struct {
	// Name starts the name of each resource.
	Name string
	// Schema is the target table's. Each indexed attribute gets an index of its own.
	Schema item.Schema
	// Others are the other tables that writes name. Their names are taken as they are.
	Others   map[string]item.Schema
	Shards   int32
	Pipeline *pipeline.Pipeline
}

// Provision creates what the template would.
func (c *Cloud) Provision(ctx context.Context, stack Stack) (*deployment.Deployment, error) {
	settings := deployment.Settings{
		Table:       stack.Name + "-items",
		StatusTable: stack.Name + "-status",
		Bucket:      stack.Name + "-payloads",
		Stream:      stack.Name + "-records",
	}
	d := deployment.New(c.Config(), settings, stack.Pipeline)
	stream := kinesis.NewFromConfig(d.AWS)
	_, tableErr := d.DynamoDB.CreateTable(ctx, tableOf(d.Table, stack.Schema))
	for name, schema := range stack.Others {
		_, err := d.DynamoDB.CreateTable(ctx, tableOf(name, schema))
		tableErr = errors.Join(tableErr, err)
	}
	_, statusErr := d.DynamoDB.CreateTable(ctx, tableOf(d.StatusTable, StringKeys))
	_, bucketErr := d.S3.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &d.Bucket})
	_, streamErr := stream.CreateStream(ctx, &kinesis.CreateStreamInput{StreamName: &d.Stream, ShardCount: &stack.Shards})
	var queueErr, parkingErr error
	d.QueueURL, queueErr = createQueue(ctx, d, stack.Name+"-dead-letters")
	d.ParkQueueURL, parkingErr = createQueue(ctx, d, stack.Name+"-parked")
	if err := errors.Join(tableErr, statusErr, bucketErr, streamErr, queueErr, parkingErr); err != nil {
		return nil, fmt.Errorf("creating local resources: %w", err)
	}
	waiter := kinesis.NewStreamExistsWaiter(stream, func(o *kinesis.StreamExistsWaiterOptions) {
		o.MinDelay, o.MaxDelay = 100*time.Millisecond, time.Second
	})
	return d, waiter.Wait(ctx, &kinesis.DescribeStreamInput{StreamName: &d.Stream}, time.Minute)
}

// RetainAsTemplate gives the queues and the status table the template's lifetimes, and each table the TTL that the pipeline
// needs. sluice doctor checks them.
func RetainAsTemplate(ctx context.Context, d *deployment.Deployment) (err error) {
	expiring := map[string]string{d.StatusTable: "expiresAt"}
	for _, named := range append([]string{""}, d.Pipeline.Traits().Tables...) {
		if attributes := d.Pipeline.ExpiryAttributes(named); len(attributes) > 0 {
			expiring[cmp.Or(named, d.Table)] = attributes[0] // A table has one TTL. If the pipeline needs more, doctor says so.
		}
	}
	for table, attribute := range expiring {
		_, tableErr := d.DynamoDB.UpdateTimeToLive(ctx, &dynamodb.UpdateTimeToLiveInput{
			TableName:               &table,
			TimeToLiveSpecification: &types.TimeToLiveSpecification{AttributeName: &attribute, Enabled: new(true)},
		})
		err = errors.Join(err, tableErr)
	}
	const retention, fourteenDays = "MessageRetentionPeriod", "1209600"
	for queue, attributes := range map[string]map[string]string{
		d.QueueURL:     {retention: fourteenDays},
		d.ParkQueueURL: {retention: fourteenDays, "VisibilityTimeout": fmt.Sprint(parcelVisibility.Seconds())},
	} {
		_, queueErr := d.SQS.SetQueueAttributes(ctx, &sqs.SetQueueAttributesInput{QueueUrl: &queue, Attributes: attributes})
		err = errors.Join(err, queueErr)
	}
	return err
}

func createQueue(ctx context.Context, d *deployment.Deployment, name string) (string, error) {
	queue, err := d.SQS.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: &name})
	if err != nil {
		return "", err
	}
	// Emulators name a host of their own in the URL, and find the queue by its path.
	address, err := url.Parse(aws.ToString(queue.QueueUrl))
	if err != nil {
		return "", err
	}
	return aws.ToString(d.AWS.BaseEndpoint) + address.Path, nil
}

var unfitForName = regexp.MustCompile(`[^\w.-]`)

func tableOf(name string, schema item.Schema) *dynamodb.CreateTableInput {
	table := &dynamodb.CreateTableInput{TableName: &name, BillingMode: types.BillingModePayPerRequest}
	define := func(attribute item.KeyAttribute) types.KeySchemaElement {
		defined := func(d types.AttributeDefinition) bool { return *d.AttributeName == attribute.Name }
		if !slices.ContainsFunc(table.AttributeDefinitions, defined) {
			table.AttributeDefinitions = append(table.AttributeDefinitions, types.AttributeDefinition{
				AttributeName: &attribute.Name,
				AttributeType: cmp.Or(attribute.Type, types.ScalarAttributeTypeS),
			})
		}
		if attribute.Sort {
			return types.KeySchemaElement{AttributeName: &attribute.Name, KeyType: types.KeyTypeRange}
		}
		return types.KeySchemaElement{AttributeName: &attribute.Name, KeyType: types.KeyTypeHash}
	}
	for _, attribute := range schema.Key {
		table.KeySchema = append(table.KeySchema, define(attribute))
	}
	for _, attribute := range schema.Indexed {
		table.GlobalSecondaryIndexes = append(table.GlobalSecondaryIndexes, types.GlobalSecondaryIndex{
			IndexName:  aws.String("by-" + unfitForName.ReplaceAllString(attribute.Name, "_")),
			KeySchema:  []types.KeySchemaElement{define(attribute)},
			Projection: &types.Projection{ProjectionType: types.ProjectionTypeKeysOnly},
		})
	}
	return table
}

// Items reads the whole target table, in key order.
func Items(ctx context.Context, d *deployment.Deployment) ([]item.Item, error) {
	return ItemsOf(ctx, d, d.Table)
}

// ItemsOf reads a whole table, in key order.
func ItemsOf(ctx context.Context, d *deployment.Deployment, table string) ([]item.Item, error) {
	schema, err := apply.Describe(ctx, d.DynamoDB, table, d.Pipeline.Retry)
	if err != nil {
		return nil, err
	}
	var items []item.Item
	for pages := dynamodb.NewScanPaginator(d.DynamoDB, &dynamodb.ScanInput{TableName: &table}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading table %s: %w", table, err)
		}
		items = append(items, page.Items...)
	}
	slices.SortFunc(items, schema.Compare)
	return items, nil
}

// Count counts a table's items.
func Count(ctx context.Context, d *deployment.Deployment, table string) (count int, _ error) {
	scan := &dynamodb.ScanInput{TableName: &table, Select: types.SelectCount}
	for pages := dynamodb.NewScanPaginator(d.DynamoDB, scan); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return 0, fmt.Errorf("reading table %s: %w", table, err)
		}
		count += int(page.Count)
	}
	return count, nil
}
