package deployment

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/statustable"
)

// Deployment is a set of resources with the clients that reach them.
type Deployment struct {
	Settings
	Pipeline *pipeline.Pipeline
	AWS      aws.Config
	DynamoDB *dynamodb.Client
	SQS      *sqs.Client
	S3       *s3.Client
	// ServiceTransport, if set, stands in for the network on the way to the pipeline's service.
	ServiceTransport http.RoundTripper
}

// New makes the clients. c must come from LoadAWS or Tune.
func New(c aws.Config, settings Settings, p *pipeline.Pipeline) *Deployment {
	return &Deployment{Settings: settings, Pipeline: p, AWS: c, DynamoDB: dynamodb.NewFromConfig(c), SQS: sqs.NewFromConfig(c), S3: newS3(c)}
}

// Status is the status table.
func (d *Deployment) Status() *jobstatus.Table {
	return jobstatus.New(d.DynamoDB, d.StatusTable, d.Pipeline.Retry.Endless(statustable.Dependency))
}

// Ledgers is the progress of the deployment's shards.
func (d *Deployment) Ledgers() ledger.Store { return ledger.Store{Jobs: d.Status(), Target: d.Table} }

// Queue is the dead-letter queue.
func (d *Deployment) Queue() *dlq.Queue {
	queue := &dlq.Queue{SQS: d.SQS, S3: d.S3, URL: d.QueueURL, Bucket: d.Bucket, Retry: d.Pipeline.Retry.Endless("the dead-letter queue")}
	if d.StatusTable != "" {
		queue.Jobs = d.Status()
	}
	return queue
}

// Schema reads the target table's keys.
func (d *Deployment) Schema(ctx context.Context) (item.Schema, error) {
	return apply.Describe(ctx, d.DynamoDB, d.Table, d.Pipeline.Retry)
}

// Consumer returns a worker for records as the stream delivers them.
func (d *Deployment) Consumer(log *slog.Logger) (*consumer.Consumer, error) {
	connected, err := d.Pipeline.Connect(service.Access{Secrets: d.secret, Transport: d.ServiceTransport})
	if err != nil {
		return nil, err
	}
	ledgers := d.Ledgers()
	worker := &consumer.Consumer{
		Appliers: &apply.Pool{Transform: connected, Ledgers: ledgers}, Queue: d.Queue(), Ledgers: ledgers, Log: log,
		ReadRecord: (&recordReader{Deployment: d}).read,
	}
	if d.ParkQueueURL != "" {
		worker.Parking = &parking.Queue{URL: d.ParkQueueURL, Letters: worker.Queue}
	}
	return worker, nil
}

func (d *Deployment) secret(ctx context.Context, id string) (string, error) {
	client := secretsmanager.NewFromConfig(d.AWS)
	return retry.Fetch(ctx, d.Pipeline.Retry.Endless("Secrets Manager"), func(ctx context.Context) (string, error) {
		out, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &id})
		if err != nil {
			return "", err
		}
		return aws.ToString(out.SecretString), nil
	})
}
