package item_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

const everyType = `{"b":{"B":"AAE="},"bs":{"BS":["AA==","/w=="]},"l":{"L":[{"NULL":true},{"BOOL":false},{"L":[]}]},` +
	`"m":{"M":{"e":{"S":""}}},"n":{"N":"12345678901234567890.123456789"},"ns":{"NS":["-1","2","10"]},"ss":{"SS":["","<a>"]}}`

func fromTyped(text string) (item.Item, error) {
	value, _, err := item.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return item.FromTyped(item.Fields(value))
}

func TestEveryTypeSurvivesTypedJSON(t *testing.T) {
	attributes := Must(fromTyped(everyType))(t)
	Equal(t, "typed", string(Must(item.TypedJSON(attributes))(t)), `{"Item":`+everyType+`}`)
	Equal(t, "plain", string(Must(item.JSON(attributes))(t)),
		`{"b":"AAE=","bs":["AA==","/w=="],"l":[null,false,[]],"m":{"e":""},"n":12345678901234567890.123456789,"ns":[-1,2,10],"ss":["","<a>"]}`)
}

func TestBadTypedJSONNamesTheField(t *testing.T) {
	for text, cause := range map[string]string{
		`{"a":1}`:                             "field a is not in DynamoDB's typed JSON",
		`{"a":{"S":null}}`:                    "field a is not",
		`{"a":{"S":"x","N":"1"}}`:             "field a is not",
		`{"a":{"M":{"b":{"L":[{"X":"1"}]}}}}`: "field a.b[0] is not",
		`{"a":{"N":"three"}}`:                 "field a is not a number",
		`{"a":{"NS":[1]}}`:                    "field a is not",
		`{"a":{"B":"?"}}`:                     "not in base64",
		`{"a":{"SS":[]}}`:                     "field a is an empty set",
	} {
		_, err := fromTyped(text)
		Refused(t, err, cause)
	}
}

func TestSets(t *testing.T) {
	numbers := func(members ...string) item.Value { return &types.AttributeValueMemberNS{Value: members} }
	texts := &types.AttributeValueMemberSS{Value: []string{"2", "10"}}
	Equal(t, "in another order and spelling", item.Equal(numbers("2", "10"), numbers("1e1", "2.0")), true)
	Equal(t, "with a member more", item.Equal(numbers("2"), numbers("2", "10")), false)
	Equal(t, "of another kind", item.Equal(numbers("2", "10"), texts), false)
	Equal(t, "size", Must(item.Measure(item.Item{"s": texts, "n": numbers("1", "123")}, 0))(t), 4+6)
	for cause, value := range map[string]item.Value{
		"an empty set": numbers(),
		"twice":        numbers("1", "2", "1.0"),
		"not a number": numbers("x"),
		"no value":     nil,
	} {
		_, err := item.Measure(item.Item{"s": value}, 0)
		Refused(t, err, "field s", cause)
	}
	_, err := item.SetOf([]item.Value{item.String("1"), item.Number("1")})
	Refused(t, err, "holds a number that does not fit")
}

// FuzzTyped takes the SDK as the judge of what typed JSON means.
func FuzzTyped(f *testing.F) {
	f.Add(everyType)
	f.Add(`{"a":{"N":"+01.50"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := fromTyped(text)
		if err != nil || len(got) == 0 {
			return
		}
		want := Must(attributevalue.UnmarshalMapJSON(item.TrimBOM([]byte(text))))(t)
		if _, err := item.Measure(want, 0); err == nil && !item.Equal(item.Object(got), item.Object(want)) {
			t.Fatalf("%s became %s", text, Must(item.TypedJSON(got))(t))
		}
	})
}
