package writeoff_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/cli/internal/writeoff"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/statustable"
	. "github.com/sluice/sluice/internal/testbed"
)

// withParcel runs a test once a parcel of three documents is in the queue.
func withParcel(t *testing.T, test func(*testing.T, *Bed)) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith(`"slow"`), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
		b.Deliver(append([]string{`{"pk":"hot","sk":"s"}`}, Many(3, `{"jobId":"j","pk":"hot","sk":"%d","slow":1}`)...)...)
		b.Calm()
		test(t, b)
	})
}

func find(b *Bed) (*writeoff.Parcels, error) {
	return writeoff.FindParcels(b.T.Context(), b.Deployment, time.Time{})
}

func TestEmptyQueueCondemnsOnlyParcelsThatItWouldHaveCounted(t *testing.T) {
	withParcel(t, func(t *testing.T, b *Bed) {
		b.TakeParcels()
		time.Sleep(110 * time.Second)
		Equal(t, "too young", Must(find(b))(t).TooYoung, 1)
		time.Sleep(20 * time.Second)
		Check(t, Must(find(b))(t).WriteOff(t.Context(), b.Ledgers()))
		b.WantCounts("j", 0, 3)
	})
}

func TestMessageInFlightKeepsItsParcel(t *testing.T) {
	withParcel(t, func(t *testing.T, b *Bed) {
		time.Sleep(time.Hour)
		Must(b.SQS.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &b.ParkQueueURL}))(t)
		_, err := find(b)
		Refused(t, err, "has 1 message")
		b.ParkQueueURL += "x"
		_, err = find(b)
		Refused(t, err, "could not be read", "--before")
	})
}

func TestParcelThatDrainsWhileTheOperatorIsAskedIsNotLost(t *testing.T) {
	withParcel(t, func(t *testing.T, b *Bed) {
		messages := b.TakeParcels()
		time.Sleep(time.Hour)
		parcels := Must(find(b))(t)
		b.DrainParcels(messages...)
		Check(t, parcels.WriteOff(t.Context(), b.Ledgers()))
		Equal(t, "parcels and documents", []int{len(parcels.Lost), parcels.Documents}, []int{0, 0})
		b.WantCounts("j", 3, 0)
	})
}

func TestParcelOfFormat2IsClosedAndSaysWhatItLacks(t *testing.T) {
	withParcel(t, func(t *testing.T, b *Bed) {
		b.TakeParcels()
		time.Sleep(time.Hour)
		Must(b.DynamoDB.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
			TableName: &b.StatusTable, Key: statustable.Key("parked#"+b.Table, Must(find(b))(t).Lost[0].Name),
			UpdateExpression:         new("REMOVE parcel.jobs, parcel.#shard, parcel.firstSequenceNumber, parcel.lastSequenceNumber"),
			ExpressionAttributeNames: map[string]string{"#shard": "shard"},
		}))(t)
		parcels := Must(find(b))(t)
		Check(t, parcels.WriteOff(t.Context(), b.Ledgers()))
		var text strings.Builder
		parcels.Print(&terminal.Page{Out: &text})
		Contains(t, text.String(), "3  for key hot", "An older release parked these without noting their jobs")
		Equal(t, "open parcels", len(Must(b.Ledgers().OpenParcels(t.Context()))(t)), 0)
	})
}
