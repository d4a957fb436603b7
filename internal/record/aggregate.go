package record

import (
	"bytes"
	"crypto/md5" //nolint:gosec // The KPL format prescribes MD5.
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// A KPL aggregate is the magic bytes, a protobuf message, and the MD5 of that message.
var aggregateMagic = []byte{0xF3, 0x89, 0x9A, 0xC2}

// Field numbers of the aggregate, of an inner record, and of a tag.
const (
	aggregateKey, aggregateRecord       protowire.Number = 1, 3
	aggregateHashKey, innerHashKeyIndex protowire.Number = 2, 2
	innerKeyIndex, innerData, tagged    protowire.Number = 1, 3, 4
	tagKey, tagValue                    protowire.Number = 1, 2
)

// The tags of `sluice send`. The job, lane and ordinal are given only on an aggregate's first record.
const (
	tagJob     = "sluice.job"
	tagLane    = "sluice.lane"
	tagOrdinal = "sluice.ordinal"
	tagLine    = "sluice.n"
	tagRefusal = "sluice.refusal"
)

// Label is what `sluice send` says about an aggregate. A lane's aggregates are put one after
// another with rising ordinals, so one whose ordinal has been seen is a repeated put.
type Label struct {
	Job     string
	Lane    string
	Ordinal int64
}

// Inner is one record inside an aggregate.
type Inner struct {
	PartitionKey string
	Data         []byte
	Line         int    // in the file that was sent, or 0
	Refusal      string // why the sender could not send the line whole
}

// Aggregate is many records packed into one Kinesis record.
type Aggregate struct {
	Label   Label
	Records []Inner
	// HashKey is the explicit hash key that the aggregate is put with, if any. Every inner record gets it:
	// the KCL drops a whole aggregate if one record's hash key lies outside the shard, as after a split.
	HashKey string
}

// Encode writes the aggregate in the KPL's format.
func (a Aggregate) Encode() []byte {
	out := bytes.Clone(aggregateMagic)
	keyIndexes := map[string]uint64{}
	for _, inner := range a.Records {
		if _, known := keyIndexes[inner.PartitionKey]; !known {
			keyIndexes[inner.PartitionKey] = uint64(len(keyIndexes))
			out = appendField(out, aggregateKey, []byte(inner.PartitionKey))
		}
	}
	if a.HashKey != "" {
		out = appendField(out, aggregateHashKey, []byte(a.HashKey))
	}
	var message []byte
	for i, inner := range a.Records {
		message = protowire.AppendTag(message[:0], innerKeyIndex, protowire.VarintType)
		message = protowire.AppendVarint(message, keyIndexes[inner.PartitionKey])
		if a.HashKey != "" {
			message = protowire.AppendVarint(protowire.AppendTag(message, innerHashKeyIndex, protowire.VarintType), 0)
		}
		message = appendField(message, innerData, inner.Data)
		if i == 0 {
			message = appendTag(message, tagJob, a.Label.Job)
			message = appendTag(message, tagLane, a.Label.Lane)
			message = appendTag(message, tagOrdinal, digitsOrNothing(a.Label.Ordinal))
		}
		message = appendTag(message, tagLine, digitsOrNothing(int64(inner.Line)))
		message = appendTag(message, tagRefusal, inner.Refusal)
		out = appendField(out, aggregateRecord, message)
	}
	sum := md5.Sum(out[len(aggregateMagic):]) //nolint:gosec // See the import.
	return append(out, sum[:]...)
}

func digitsOrNothing(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

func appendField(out []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), value)
}

func appendTag(out []byte, key, value string) []byte {
	if value == "" {
		return out
	}
	return appendField(out, tagged, appendField(appendField(nil, tagKey, []byte(key)), tagValue, []byte(value)))
}

// DecodeAggregate reads data that starts with the KPL's magic bytes. The result shares data's memory.
func DecodeAggregate(data []byte) (Aggregate, error) {
	framed, ok := bytes.CutPrefix(data, aggregateMagic)
	if !ok || len(framed) <= md5.Size {
		return Aggregate{}, errors.New("damaged KPL aggregate: it is cut short")
	}
	message, checksum := framed[:len(framed)-md5.Size], framed[len(framed)-md5.Size:]
	if sum := md5.Sum(message); !bytes.Equal(sum[:], checksum) { //nolint:gosec // See the import.
		return Aggregate{}, errors.New("damaged KPL aggregate: its checksum does not match")
	}
	aggregate, err := decodeMessage(message)
	if err != nil && !errors.Is(err, errTooManyDocuments) {
		err = fmt.Errorf("damaged KPL aggregate: %w", err)
	}
	return aggregate, err
}

func decodeMessage(message []byte) (Aggregate, error) {
	var (
		aggregate  Aggregate
		keys       []string
		keyIndexes []uint64
	)
	err := eachField(message, func(number protowire.Number, value []byte, _ uint64) error {
		switch number {
		case aggregateKey:
			keys = append(keys, string(value))
		case aggregateRecord:
			inner, keyIndex, err := decodeInner(value, &aggregate.Label)
			if err != nil {
				return err
			}
			aggregate.Records, keyIndexes = append(aggregate.Records, inner), append(keyIndexes, keyIndex)
		}
		if max(len(keys), len(keyIndexes)) > MaxDocuments {
			return errTooManyDocuments
		}
		return nil
	})
	if err != nil {
		return Aggregate{}, err
	}
	if len(keyIndexes) == 0 {
		return Aggregate{}, errors.New("it holds no records")
	}
	for i, keyIndex := range keyIndexes {
		if keyIndex >= uint64(len(keys)) {
			return Aggregate{}, fmt.Errorf("inner record %d names a partition key that is not there", i)
		}
		aggregate.Records[i].PartitionKey = keys[keyIndex]
	}
	return aggregate, nil
}

func decodeInner(message []byte, label *Label) (inner Inner, keyIndex uint64, err error) {
	err = eachField(message, func(number protowire.Number, value []byte, varint uint64) error {
		switch number {
		case innerKeyIndex:
			keyIndex = varint
		case innerData:
			inner.Data = value
		case tagged:
			return decodeTag(value, &inner, label)
		}
		return nil
	})
	return inner, keyIndex, err
}

func decodeTag(message []byte, inner *Inner, label *Label) error {
	var key, text []byte
	err := eachField(message, func(number protowire.Number, value []byte, _ uint64) error {
		switch number {
		case tagKey:
			key = value
		case tagValue:
			text = value
		}
		return nil
	})
	if err != nil {
		return err
	}
	switch string(key) {
	case tagJob:
		label.Job = string(text)
	case tagLane:
		label.Lane = string(text)
	case tagOrdinal:
		label.Ordinal, err = strconv.ParseInt(string(text), 10, 64)
	case tagLine:
		inner.Line, err = strconv.Atoi(string(text))
	case tagRefusal:
		inner.Refusal = string(text)
	}
	return err
}

// eachField visits the length-delimited and varint fields of a protobuf message.
func eachField(message []byte, visit func(number protowire.Number, value []byte, varint uint64) error) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		_, _, tagLength := protowire.ConsumeTag(message)
		var err error
		switch body := message[tagLength:length]; kind {
		case protowire.BytesType:
			value, _ := protowire.ConsumeBytes(body)
			err = visit(number, value, 0)
		case protowire.VarintType:
			varint, _ := protowire.ConsumeVarint(body)
			err = visit(number, nil, varint)
		}
		if err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}
