package apply_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestWarmWorkerDescribesItsTableEveryFiveMinutesAndGoesOnIfThatFails(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"pk":"a","sk":"s"}`)
		requests := b.Fail(Operation("DescribeTable"), front.Fault{Code: front.ServerError})
		var soFar []int64
		for range 4 {
			time.Sleep(150 * time.Second)
			b.Deliver(`{"pk":"a","sk":"s"}`)
			soFar = append(soFar, requests.Load())
		}
		Equal(t, "requests after each 150 s", soFar, []int64{0, 1, 1, 2})
	})
}

func TestWarmWorkerLearnsTheKeyOfATableThatWasCreatedAgain(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"pk":"a","sk":"s"}`)
		Must(b.DynamoDB.DeleteTable(t.Context(), &dynamodb.DeleteTableInput{TableName: &b.Table}))(t)
		Must(b.DynamoDB.CreateTable(t.Context(), &dynamodb.CreateTableInput{
			TableName: &b.Table, BillingMode: types.BillingModePayPerRequest,
			KeySchema:            []types.KeySchemaElement{{AttributeName: new("id"), KeyType: types.KeyTypeHash}},
			AttributeDefinitions: []types.AttributeDefinition{{AttributeName: new("id"), AttributeType: types.ScalarAttributeTypeS}},
		}))(t)
		time.Sleep(5 * time.Minute)
		b.Deliver(`{"id":"a"}`)
		b.WantItems(`{"id":"a"}`)
	})
}
