package emulator_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/emulator/dynamo"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

func put(b *Bed, table string, bytes int) error {
	_, err := b.DynamoDB.PutItem(b.T.Context(), &dynamodb.PutItemInput{TableName: &table, Item: item.Item{
		"pk": item.String("a"), "sk": item.String("s"), "text": item.String(strings.Repeat("x", bytes)),
	}})
	return err
}

func TestQueuesFollowVirtualTime(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		start := time.Now()
		receive := func() (int, time.Duration) {
			poll := &sqs.ReceiveMessageInput{QueueUrl: &b.QueueURL, WaitTimeSeconds: 20, VisibilityTimeout: 30}
			out := Must(b.SQS.ReceiveMessage(t.Context(), poll))(t)
			return len(out.Messages), time.Since(start)
		}
		time.AfterFunc(3*time.Second, func() {
			Must(b.SQS.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: &b.QueueURL, MessageBody: aws.String("m")}))(t)
		})
		for _, want := range [][2]int{{1, 3}, {0, 23}, {1, 33}} {
			messages, at := receive()
			Equal(t, "messages and seconds", [2]int{messages, int(at.Seconds())}, want)
		}
	})
}

func TestObjectsAreDatedInVirtualTime(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		Must(b.S3.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &b.Bucket, Key: aws.String("a/b&c"), Body: strings.NewReader("x")}))(t)
		time.Sleep(time.Hour)
		listed := Must(b.S3.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &b.Bucket}))(t).Contents
		Equal(t, "the age", time.Since(*listed[0].LastModified), time.Hour)
	})
}

func TestAWriteCostsTheLargerOfTheOldAndNewItem(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		for _, size := range []int{3000, 1, 1} {
			Check(t, put(b, b.Table, size))
		}
		Equal(t, "units", b.Usage(b.Table).Units, 3+3+1)
	})
}

func TestEachLimitedTableHasLimitsOfItsOwn(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Table: b.Table, OtherTables: []string{b.StatusTable}, TableUnits: 1})
		for _, table := range []string{b.Table, b.StatusTable} {
			Check(t, put(b, table, 1))
			throttle, _ := errors.AsType[*types.ProvisionedThroughputExceededException](put(b, table, 1))
			Equal(t, "the resource", aws.ToString(throttle.ThrottlingReasons[0].Resource), dynamo.ARN(table))
		}
	})
}

func TestAFaultCarriesItsMessage(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Script: func(context.Context, front.Call) front.Fault {
			return front.Fault{Code: front.Validation, Message: "KMS key disabled error: test"}
		}})
		Refused(t, put(b, b.Table, 1), "KMS key disabled error: test")
	})
}
