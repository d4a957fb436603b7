package counter

import (
	"bytes"
	"compress/gzip"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

type storedUpdate struct {
	Table  string         `json:"table"`
	Key    [2]string      `json:"key"`
	Size   int            `json:"size"`
	Remove []string       `json:"remove,omitempty"`
	Set    jsontext.Value `json:"set,omitempty"`
	Add    jsontext.Value `json:"add,omitempty"`
	Max    jsontext.Value `json:"max,omitempty"`
	Min    jsontext.Value `json:"min,omitempty"`
	Union  jsontext.Value `json:"union,omitempty"`
	// Stamp and SetBy are guard stamps as text. Format 2 has neither.
	Stamp string            `json:"stamp,omitempty"`
	SetBy map[string]string `json:"setBy,omitempty"`
}

// parts pairs each stored member with the change's.
func (s *storedUpdate) parts(u *change.Change) map[*jsontext.Value]*item.Item {
	return map[*jsontext.Value]*item.Item{&s.Set: &u.Fields, &s.Add: &u.Add, &s.Max: &u.Max, &s.Min: &u.Min, &s.Union: &u.Union}
}

var storedForm = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true),
	json.WithMarshalers(json.MarshalToFunc(func(out *jsontext.Encoder, u *change.Change) (err error) {
		stored := storedUpdate{Table: u.Table, Key: [2]string{u.Key.Partition, u.Key.Sort}, Size: u.Size, Remove: u.Remove}
		stored.Stamp, stored.SetBy = u.Stamp.Text(), map[string]string{}
		for name, stamp := range u.SetBy {
			stored.SetBy[name] = stamp.Text()
		}
		for text, values := range stored.parts(u) {
			if len(*values) > 0 && err == nil {
				*text, err = attributevalue.MarshalMapJSON(*values)
			}
		}
		if err != nil {
			return err
		}
		return json.MarshalEncode(out, stored)
	})),
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(in *jsontext.Decoder, u *change.Change) error {
		var stored storedUpdate
		err := json.UnmarshalDecode(in, &stored)
		*u = change.Change{
			Op: change.Update, Table: stored.Table, Key: item.Key{Partition: stored.Key[0], Sort: stored.Key[1]},
			Size: stored.Size, Remove: stored.Remove, Stamp: guard.FromText(stored.Stamp), SetBy: map[string]guard.Stamp{},
		}
		for name, text := range stored.SetBy {
			u.SetBy[name] = guard.FromText(text)
		}
		for text, values := range stored.parts(u) {
			if len(*text) > 0 && err == nil {
				*values, err = attributevalue.UnmarshalMapJSON(*text)
			}
		}
		return err
	})),
)

// Encode writes the debt as gzipped JSON.
func (d *Debt) Encode() ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if err := json.MarshalWrite(writer, d, storedForm); err != nil {
		return nil, fmt.Errorf("encoding counters' sums: %w", err)
	}
	err := writer.Close()
	return packed.Bytes(), err
}

// Decode reads what Encode wrote.
func Decode(packed []byte) (*Debt, error) {
	d := new(Debt)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.UnmarshalRead(reader, d, storedForm)
	}
	if err != nil {
		return nil, fmt.Errorf("reading counters' stored sums: %w", err)
	}
	return d, nil
}
