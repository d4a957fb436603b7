package history

import (
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
)

// wire is the JSON in which writes go to the temporary file, and come from an earlier build.
var wire = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true), json.OmitZeroStructFields(true),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(marshalWrite), json.MarshalToFunc(marshalItem),
		json.MarshalToFunc(func(out *jsontext.Encoder, d *record.Document) error { return json.MarshalEncode(out, d.Position) }),
	)),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(unmarshalWrite), json.UnmarshalFromFunc(unmarshalItem),
		json.UnmarshalFromFunc(func(in *jsontext.Decoder, d *record.Document) error { return json.UnmarshalDecode(in, &d.Position) }),
	)),
)

type wireWrite struct {
	change.StoredWrite
	Dependence *wireDependence `json:"dependence"`
}

type wireDependence struct {
	If                string
	Tested            []string
	Once, Append      item.Item
	Keep              int
	Deep, ByAttribute bool
}

func wireDependenceOf(d *change.Dependence) *wireDependence {
	if d == nil {
		return nil
	}
	written := &wireDependence{Tested: d.Tested, Once: d.Once, Append: d.Append, Keep: d.Keep, Deep: d.Deep, ByAttribute: d.ByAttribute}
	if d.If != nil {
		written.If = d.IfText()
	}
	return written
}

func marshalWrite(out *jsontext.Encoder, w *change.Write) error {
	stored, err := w.Stored()
	if err != nil {
		return err
	}
	return json.MarshalEncode(out, wireWrite{stored, wireDependenceOf(w.Dependence)})
}

func unmarshalWrite(in *jsontext.Decoder, w *change.Write) (err error) {
	var written wireWrite
	if err := json.UnmarshalDecode(in, &written); err != nil {
		return err
	}
	*w, err = written.Write()
	d := written.Dependence
	if d == nil || err != nil {
		return err
	}
	w.Dependence = &change.Dependence{Tested: d.Tested, Once: d.Once, Append: d.Append, Keep: d.Keep, Deep: d.Deep, ByAttribute: d.ByAttribute}
	if d.If != "" {
		w.Dependence.If, err = pipeline.ReadIf(d.If)
	}
	return err
}

func marshalItem(out *jsontext.Encoder, attributes *item.Item) error {
	typed, err := attributevalue.MarshalMapJSON(*attributes)
	if err != nil {
		return err
	}
	return out.WriteValue(typed)
}

func unmarshalItem(in *jsontext.Decoder, attributes *item.Item) error {
	typed, err := in.ReadValue()
	if err == nil {
		*attributes, err = attributevalue.UnmarshalMapJSON(typed)
	}
	return err
}
