package redrive_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const addsToOne = `{write: update, set: {pk: "{to}", sk: s}, add: {sum: "{n}"}}`

// breakCounter makes an item that refuses every sum.
func breakCounter(b *Bed, name string) {
	broken := item.Item{"pk": item.String(name), "sk": item.String("s"), "sum": item.String("text")}
	Must(b.DynamoDB.PutItem(b.T.Context(), &dynamodb.PutItemInput{TableName: &b.Table, Item: broken}))(b.T)
}

func TestLetterWithAddsKeepsItsIDWhenItFailsAgain(t *testing.T) {
	const pipeline = NoHold + `service: {url: "http://127.0.0.1/", method: POST}
dedupe: {by: id}
routes: [{writes: [` + addsToOne + `, {write: update, set: {pk: all, sk: s}, add: {sum: 1}}]}]`
	const event = `{"id":"e","jobId":"j","to":"broken","n":5}`
	var refusing atomic.Bool
	service := http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		if refusing.Load() {
			reply.WriteHeader(http.StatusConflict)
		}
	})
	Virtual(t, Options{Pipeline: pipeline, Service: service}, func(t *testing.T, b *Bed) {
		breakCounter(b, "broken")
		b.Deliver(event)
		refusing.Store(true)
		Equal(t, "still failing", run(b, redrive.Redrive{}).StillFailing, 1)
		refusing.Store(false)
		b.Deliver(event)
		b.WantItems(`{"pk":"all","sk":"s","sum":1}`, `{"pk":"broken","sk":"s","sum":"text"}`)
	})
}

func TestLetterWithoutAddsFreesItsIDWhenItsCounterRefusesAgain(t *testing.T) {
	Virtual(t, Options{Pipeline: "dedupe: {by: id}\nroutes: [{writes: [" + addsToOne + "]}]"}, func(t *testing.T, b *Bed) {
		breakCounter(b, "broken")
		b.Deliver(`{"id":"e","to":"broken","n":5}`)
		Equal(t, "still failing", run(b, redrive.Redrive{}).StillFailing, 1)
		b.Deliver(`{"id":"e","to":"a","n":5}`)
		b.WantItems(`{"pk":"a","sk":"s","sum":5}`, `{"pk":"broken","sk":"s","sum":"text"}`)
	})
}
