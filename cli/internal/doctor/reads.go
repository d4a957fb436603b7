package doctor

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	tabletypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	streamtypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	queuetypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/stream"
)

// reads keeps the answers that several checks need. So the checks agree with each other, and a call that hangs does so once.
type reads struct {
	functions memo[*lambda.GetFunctionOutput]
	streams   memo[*kinesis.DescribeStreamSummaryOutput]
	tables    memo[*dynamodb.DescribeTableOutput]
	queues    memo[*sqs.GetQueueAttributesOutput]
	buckets   memo[*s3.ListObjectsV2Output]
	topics    memo[*sns.GetTopicAttributesOutput]
	secrets   memo[*secretsmanager.DescribeSecretOutput]
}

type answer[Value any] struct {
	value Value
	err   error
}

// memo has the answer for each resource that was asked about, by name.
type memo[Value any] map[string]answer[Value]

// fetchOnce is fetch, unless the memo has an answer for the name.
func fetchOnce[In, Out, Options any](
	ctx context.Context, known *memo[*Out], name string, call func(context.Context, *In, ...func(*Options)) (*Out, error), in *In,
) (*Out, error) {
	if *known == nil {
		*known = memo[*Out]{}
	}
	a, asked := (*known)[name]
	if !asked {
		a.value, a.err = fetch(ctx, call, in)
		(*known)[name] = a
	}
	return a.value, a.err
}

// fetch makes a call of the SDK.
func fetch[In, Out, Options any](
	ctx context.Context, call func(context.Context, *In, ...func(*Options)) (*Out, error), in *In,
) (*Out, error) {
	return retry.Fetch(ctx, briefRetry(), func(ctx context.Context) (*Out, error) { return call(ctx, in) })
}

// briefRetry gives up sooner than other commands: there are many calls, and each may fail alone.
func briefRetry() retry.Policy {
	policy := retry.ForAWS()
	policy.Attempts = 4
	return policy
}

func (e *examination) readFunction(ctx context.Context, arn string) (*lambda.GetFunctionOutput, error) {
	return fetchOnce(ctx, &e.functions, arn, lambda.NewFromConfig(e.AWS).GetFunction, &lambda.GetFunctionInput{FunctionName: &arn})
}

func (e *examination) readStream(ctx context.Context) (*streamtypes.StreamDescriptionSummary, error) {
	name, arn := stream.Address(e.Stream)
	request := &kinesis.DescribeStreamSummaryInput{StreamName: name, StreamARN: arn}
	out, err := fetchOnce(ctx, &e.streams, e.Stream, kinesis.NewFromConfig(e.AWS).DescribeStreamSummary, request)
	if err != nil {
		return nil, err
	}
	return out.StreamDescriptionSummary, nil
}

func (e *examination) readTable(ctx context.Context, table string) (*tabletypes.TableDescription, error) {
	out, err := fetchOnce(ctx, &e.tables, table, e.DynamoDB.DescribeTable, &dynamodb.DescribeTableInput{TableName: &table})
	if err != nil {
		return nil, err
	}
	return out.Table, nil
}

func (e *examination) readQueue(ctx context.Context, url string) (queue, error) {
	request := &sqs.GetQueueAttributesInput{QueueUrl: &url, AttributeNames: []queuetypes.QueueAttributeName{queuetypes.QueueAttributeNameAll}}
	out, err := fetchOnce(ctx, &e.queues, url, e.SQS.GetQueueAttributes, request)
	if err != nil {
		return queue{}, err
	}
	return queue{url, out.Attributes}, nil
}

// reachBucket lists one object. HeadBucket would not say why it failed.
func (e *examination) reachBucket(ctx context.Context) error {
	_, err := fetchOnce(ctx, &e.buckets, e.Bucket, e.S3.ListObjectsV2, &s3.ListObjectsV2Input{Bucket: &e.Bucket, MaxKeys: new(int32(1))})
	return err
}

func (e *examination) readSecret(ctx context.Context, id string) (*secretsmanager.DescribeSecretOutput, error) {
	request := &secretsmanager.DescribeSecretInput{SecretId: &id}
	return fetchOnce(ctx, &e.secrets, id, secretsmanager.NewFromConfig(e.AWS).DescribeSecret, request)
}
