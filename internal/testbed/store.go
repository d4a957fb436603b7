package testbed

import (
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/statustable"
)

// Store puts a JSON object in the target table as another program would, with no guard.
func (b *Bed) Store(object string) {
	b.T.Helper()
	value, _, err := item.Parse([]byte(object))
	Check(b.T, err)
	Must(b.DynamoDB.PutItem(b.T.Context(), &dynamodb.PutItemInput{TableName: &b.Table, Item: item.Fields(value)}))(b.T)
}

// Deploy replaces the pipeline, and the worker with it.
func (b *Bed) Deploy(pipeline string) {
	b.T.Helper()
	b.Pipeline = Pipeline(b.T, pipeline)
	b.Restart()
}

// Wait lets time pass, and then removes the status items that have expired, as DynamoDB does and the emulator does not.
func (b *Bed) Wait(wait time.Duration) {
	b.T.Helper()
	time.Sleep(wait)
	b.ExpireAsIn(0)
}

// ExpireAsIn removes the status items that will have expired after a wait, without waiting.
func (b *Bed) ExpireAsIn(wait time.Duration) {
	b.T.Helper()
	for _, stored := range Must(b.DynamoDB.Scan(b.T.Context(), &dynamodb.ScanInput{TableName: &b.StatusTable}))(b.T).Items {
		if statustable.Integer(stored["expiresAt"]) < time.Now().Add(wait).Unix() {
			key := item.Item{"pk": stored["pk"], "sk": stored["sk"]}
			Must(b.DynamoDB.DeleteItem(b.T.Context(), &dynamodb.DeleteItemInput{TableName: &b.StatusTable, Key: key}))(b.T)
		}
	}
}

// Remove deletes an item of the target table as another program would, with no tombstone.
func (b *Bed) Remove(pk, sk string) {
	b.T.Helper()
	Must(b.DynamoDB.DeleteItem(b.T.Context(), &dynamodb.DeleteItemInput{TableName: &b.Table, Key: statustable.Key(pk, sk)}))(b.T)
}

// ExpireBy turns the target table's time to live on. The emulator then says so, but deletes nothing.
func (b *Bed) ExpireBy(attribute string) {
	b.T.Helper()
	ttl := &types.TimeToLiveSpecification{AttributeName: &attribute, Enabled: new(true)}
	Must(b.DynamoDB.UpdateTimeToLive(b.T.Context(), &dynamodb.UpdateTimeToLiveInput{TableName: &b.Table, TimeToLiveSpecification: ttl}))(b.T)
}

// ForgetPipelines leaves the status table as a release would have that did not store which pipeline ran.
func (b *Bed) ForgetPipelines() {
	b.T.Helper()
	ctx := b.T.Context()
	for _, stored := range Must(b.DynamoDB.Scan(ctx, &dynamodb.ScanInput{TableName: &b.StatusTable}))(b.T).Items {
		delete(stored, "pipeline")
		Must(b.DynamoDB.PutItem(ctx, &dynamodb.PutItemInput{TableName: &b.StatusTable, Item: stored}))(b.T)
		if pk := item.Text(stored["pk"]); strings.HasPrefix(pk, "pipelines#") {
			key := statustable.Key(pk, item.Text(stored["sk"]))
			Must(b.DynamoDB.DeleteItem(ctx, &dynamodb.DeleteItemInput{TableName: &b.StatusTable, Key: key}))(b.T)
		}
	}
}
