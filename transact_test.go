package sluice_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/sluicetest"
)

// oneItem stands in for the engine, and answers every Get alike.
type oneItem struct {
	stored   item.Item
	err      error
	table    string
	expected []string
	writes   []change.Write
}

func (o *oneItem) Get(table string, _ item.Item, expected []string) (item.Item, error) {
	o.table, o.expected = table, expected
	return o.stored, o.err
}

func (o *oneItem) Write(w change.Write) { o.writes = append(o.writes, w) }

func (o *oneItem) run(t *testing.T, function func(*sluice.Tx) error) error {
	t.Helper()
	return asked(t, sluice.Transact(function)).Function(o)
}

const everyType = `{"Item":{"pk":{"S":"a"},"v":{"M":{"b":{"B":"AQ=="},"bs":{"BS":["AQ==","Ag=="]},"empty":{"S":""},` +
	`"l":{"L":[{"SS":["x"]},{"NULL":true},{"L":[]},{"M":{}},{"B":""}]},"n":{"N":"12345678901234567890123456789012345.678"},` +
	`"no":{"BOOL":false},"ns":{"NS":["2","10000000000000000000001"]},"null":{"NULL":true},"ss":{"SS":["x","y"]}}}}}`

func typedItem(t *testing.T, line string) item.Item {
	t.Helper()
	parsed, _, err := item.Parse([]byte(line))
	Check(t, err)
	return Must(item.FromTyped(item.Fields(item.Fields(parsed)["Item"])))(t)
}

func putAgain[Into any](tx *sluice.Tx) error {
	var into Into
	_, err := tx.Get(key, &into)
	tx.Write(sluice.Put(into))
	return err
}

func TestItemThatIsReadAndPutAgainLosesNothing(t *testing.T) {
	type (
		named map[string]any
		keyed struct {
			PK string `dynamodbav:"pk"`
		}
		withMap struct {
			keyed
			V map[string]any `dynamodbav:"v"`
		}
		withAny struct {
			keyed
			V any `dynamodbav:"v"`
		}
	)
	for name, function := range map[string]func(*sluice.Tx) error{
		"a map":              putAgain[map[string]any],
		"a named map":        putAgain[named],
		"an interface":       putAgain[any],
		"a struct's map":     putAgain[withMap],
		"a struct's any":     putAgain[*withAny],
		"the SDK's values":   putAgain[map[string]types.AttributeValue],
		"a named map of SDK": putAgain[sluicetest.Item],
	} {
		engine := oneItem{stored: typedItem(t, everyType)}
		Check(t, engine.run(t, function))
		Equal(t, name, string(Must(item.TypedJSON(engine.writes[0].Fields))(t)), everyType)
	}
}

func TestGetSharesNothingWithTheEngine(t *testing.T) {
	engine := oneItem{stored: typedItem(t, everyType)}
	Check(t, engine.run(t, func(tx *sluice.Tx) error {
		var (
			raw   map[string]types.AttributeValue
			plain struct{ V map[string]any }
		)
		Must(tx.Get(key, &raw))(t)
		Must(tx.Get(key, &plain))(t)
		members := item.Fields(raw["v"])
		members["n"].(*types.AttributeValueMemberN).Value = "0"
		members["bs"].(*types.AttributeValueMemberBS).Value[0][0] = 9
		delete(members, "no")
		plain.V["ss"].(sluice.StringSet)[0] = "changed"
		plain.V["b"].([]byte)[0] = 9
		Equal(t, "a number", plain.V["n"], any(json.Number("12345678901234567890123456789012345.678")))
		return nil
	}))
	Equal(t, "the engine's item", string(Must(item.TypedJSON(engine.stored))(t)), everyType)
}

func TestGetOfNoItemKeepsDefaultsAndExpectsTheStructsAttributes(t *testing.T) {
	type (
		Audit struct {
			By string `dynamodbav:"by,omitempty"`
		}
		Address struct{ City string }
		account struct {
			*Audit
			Address `dynamodbav:"address"`
			Cents   int    `dynamodbav:",omitempty"`
			Secret  string `dynamodbav:"-"`
			note    string
		}
	)
	var engine oneItem
	Check(t, engine.run(t, func(tx *sluice.Tx) error {
		into := account{Cents: 5, note: "new"}
		found, err := tx.GetFrom("other", key, &into)
		Equal(t, "found, and untouched", []bool{found, into == account{Cents: 5, note: "new"}}, []bool{false, true})
		return err
	}))
	Equal(t, "the table", engine.table, "other")
	Equal(t, "expected", engine.expected, []string{"Cents", "address", "by"})
}

func TestIgnoredErrorFailsTheTransaction(t *testing.T) {
	for cause, misuse := range map[string]func(*sluice.Tx){
		"give Get the address":             func(tx *sluice.Tx) { _, _ = tx.Get(key, map[string]any{}) },
		`the item {"pk":"a"} does not fit`: func(tx *sluice.Tx) { _, _ = tx.Get(key, new(struct{ PK int })) },
		"the key given to Get":             func(tx *sluice.Tx) { _, _ = tx.Get(sluice.Key{"pk": t.Name}, nil) },
		"must be a struct or a map":        func(tx *sluice.Tx) { tx.Write(sluice.Put(1)) },
		"ElseFail without IfExists":        func(tx *sluice.Tx) { tx.Write(sluice.Put(key).ElseFail()) },
		"transactions do not nest":         func(tx *sluice.Tx) { tx.Write(sluice.Transact(putAgain[any])) },
	} {
		engine := oneItem{stored: typedItem(t, everyType)}
		Refused(t, engine.run(t, func(tx *sluice.Tx) error { misuse(tx); return nil }), cause)
		Equal(t, "writes", len(engine.writes), 0)
	}
	engine := oneItem{err: errors.New("too many items")}
	Refused(t, engine.run(t, func(tx *sluice.Tx) error {
		_, _ = tx.Get(key, nil)
		return errors.New("no such account")
	}), "too many items")
}

func TestMisusedTransactIsADeadLetter(t *testing.T) {
	transact := sluice.Transact(putAgain[any])
	for cause, write := range map[string]sluice.Write{
		"given to Transact is nil": sluice.Transact(nil),
		"cannot have Table":        transact.Table("other"),
		"cannot have Set":          transact.Set("a", 1),
		"cannot have Version":      transact.Version("soon"),
		"cannot have Add":          transact.Add("n", 1),
		"cannot have IfExists":     transact.IfExists(),
	} {
		Contains(t, apply(t, write).DeadLetters[0].Error, cause)
	}
}
