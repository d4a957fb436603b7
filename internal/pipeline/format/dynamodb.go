package format

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/timestamp"
)

// decodeDynamoDB reads typed JSON: a change record, a line of a full or an incremental export, or a bare item.
// A change's time is its version. The others have version zero, so that an export never undoes a change.
func decodeDynamoDB(message item.Value) (r Row, err error) {
	envelope := item.Fields(message)
	r.Envelope = message
	switch change := item.Fields(envelope["dynamodb"]); {
	case change["Keys"] != nil && envelope["eventName"] != nil:
		r.Version, err = changeTime(change)
		if err != nil {
			return r, err
		}
		r, err = r.withImages(change, field.Path{"dynamodb"}, item.Text(envelope["eventName"]) == "REMOVE")
		if item.Text(envelope["eventName"]) == "MODIFY" && r.Before == nil {
			r.Before = overlay(r.Fields, nil)
		}
		// A change without a sequence number came through Kinesis, and not through DynamoDB Streams.
		if change["SequenceNumber"] == nil {
			for _, name := range imageNames {
				decodeBinaryAgain(change[name])
			}
		}
		return r, err
	case writeTime.Find(message) != nil && envelope["Keys"] != nil:
		r.Version, err = item.ParseDecimal(item.Text(writeTime.Find(message)) + "e-3")
		if err != nil {
			return r, field.Errorf(writeTime, "%w", err)
		}
		return r.withImages(envelope, nil, envelope["NewImage"] == nil)
	case len(envelope) == 1 && envelope["Item"] != nil:
		err = decodeImage(envelope, nil, "Item")
		r.Fields, r.At.Fields = envelope["Item"], field.Path{"Item"}
		return r, err
	default:
		attributes, err := item.FromTyped(envelope)
		return Row{Fields: item.Object(attributes)}, err
	}
}

var (
	writeTime    = field.Path{"Metadata", "WriteTimestampMicros", "N"}
	creationTime = field.Path{"dynamodb", "ApproximateCreationDateTime"}
	imageNames   = []string{"Keys", "OldImage", "NewImage"}
)

// changeTime is in epoch milliseconds. A stream's precision can be changed, so the size of each record's time decides its unit.
func changeTime(change item.Item) (item.Decimal, error) {
	instant, ok := timestamp.Of(change["ApproximateCreationDateTime"])
	if !ok {
		return item.Decimal{}, field.Errorf(creationTime, "is no epoch time, and it is the change's version")
	}
	return item.ParseDecimal(fmt.Sprintf("%de-3", instant.UnixMicro()))
}

// withImages takes the row from a change's images. A removed item's old image may be needed to compute its new key.
// at is the path to the change.
func (r Row) withImages(change item.Item, at field.Path, removed bool) (Row, error) {
	for _, name := range imageNames {
		if change[name] != nil {
			if err := decodeImage(change, at, name); err != nil {
				return r, err
			}
		}
	}
	r.Fields, r.Before, r.logged = change["NewImage"], change["OldImage"], item.Fields(change["OldImage"])
	r.At.Fields, r.At.Before = at.Child("NewImage"), at.Child("OldImage")
	if removed {
		r.At.Fields = r.At.Before
		if change["OldImage"] == nil {
			r.At.Fields = at.Child("Keys")
		}
		r.Fields, r.Before, r.State = cmp.Or(change["OldImage"], change["Keys"]), nil, Deleted
	}
	if r.Fields == nil {
		return r, errors.New("the change record has no NewImage: its stream must carry new images")
	}
	return r, nil
}

func decodeImage(images item.Item, at field.Path, name string) error {
	if item.Fields(images[name]) == nil {
		return field.At(at.Child(name), fmt.Errorf("field %s is %s, and format: dynamodb needs an object there", name, item.Kind(images[name])))
	}
	attributes, err := item.FromTyped(item.Fields(images[name]))
	images[name] = item.Object(attributes)
	if unfit, ok := errors.AsType[*item.FieldError](err); ok {
		return field.At(append(at.Child(name), unfit.Path()...), err)
	}
	return err
}

// decodeBinaryAgain undoes the second layer of base64 that DynamoDB gives binary values on their way to Kinesis.
func decodeBinaryAgain(value item.Value) {
	decode := func(data *[]byte) {
		if inner, err := base64.StdEncoding.AppendDecode([]byte{}, *data); err == nil {
			*data = inner
		}
	}
	switch v := value.(type) {
	case *types.AttributeValueMemberB:
		decode(&v.Value)
	case *types.AttributeValueMemberBS:
		for i := range v.Value {
			decode(&v.Value[i])
		}
	case *types.AttributeValueMemberM:
		for _, member := range v.Value {
			decodeBinaryAgain(member)
		}
	case *types.AttributeValueMemberL:
		for _, element := range v.Value {
			decodeBinaryAgain(element)
		}
	}
}
