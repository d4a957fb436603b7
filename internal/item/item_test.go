package item_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestDecimalsKeepTheirValueAndOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	number := func() (*big.Rat, item.Decimal) {
		text := fmt.Sprintf("%d.%0*de%d", random.IntN(41)-20, 1+random.IntN(3), random.IntN(30), []int{0, 0, 1, -1, 100, -100}[random.IntN(6)])
		value, _ := new(big.Rat).SetString(text)
		decimal := Must(item.ParseDecimal(text))(t)
		if written, _ := new(big.Rat).SetString(decimal.String()); written.Cmp(value) != 0 {
			t.Fatalf("%s is written as %s", text, decimal)
		}
		return value, decimal
	}
	for range 5000 {
		x, a := number()
		y, b := number()
		if cmp.Compare(a.Sortable(), b.Sortable()) != x.Cmp(y) || (a == b) != (x.Cmp(y) == 0) {
			t.Fatalf("%s and %s sort as %s and %s", a, b, a.Sortable(), b.Sortable())
		}
	}
}

func TestDecimalLimits(t *testing.T) {
	nines := strings.Repeat("9", 38)
	for text, fits := range map[string]bool{
		nines: true, nines + "9": false, nines + "000": true, "1e-130": true, "9e-131": false, "9." + nines[1:] + "e125": true, "1e126": false,
		"0e999999999999": true, "1e999999999999": false, "-0": true, "": false, "1e": false, "0x10": false, "--1": false,
	} {
		_, err := item.ParseDecimal(text)
		Equal(t, text, err == nil, fits)
	}
}

func TestMeasureCountsAsDynamoDBDoes(t *testing.T) {
	for document, size := range map[string]int{
		`{"ü":"ab"}`: 4, `{"n":12300}`: 4, `{"b":true,"z":null}`: 4, `{"l":[]}`: 4, `{"l":["a","b"]}`: 8, `{"m":{"k":"v"}}`: 7,
	} {
		value, _, err := item.Parse([]byte(document))
		Check(t, err)
		Equal(t, document, Must(item.Measure(value.(*types.AttributeValueMemberM).Value, 0))(t), size)
	}
}

// FuzzParse takes encoding/json as the judge of what a document means.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"n":9007199254740993,"s":"007","e":"","l":[null,{}]}`,
		`{"a":"\ud83d\ude00<"}`,
		"{\"a\":\"\xff\"}",
		`{"a":1e999}`,
		`[[[`,
		`{"a":1,"a":2}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		value, memory, err := item.Parse(data)
		if err != nil {
			return
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
		decoder.UseNumber()
		Check(t, decoder.Decode(&want))
		if got := item.Plain(value); !reflect.DeepEqual(got, want) || memory > 500*len(data) {
			t.Fatalf("%q became %v, in %d bytes", data, got, memory)
		}
		wrapped := item.Item{"v": value}
		if _, err := item.Measure(wrapped, 0); err == nil {
			again, _, err := item.Parse(Must(item.JSON(wrapped))(t))
			if err != nil || !item.Equal(again, &types.AttributeValueMemberM{Value: wrapped}) {
				t.Fatalf("%q does not survive being written: %v", data, err)
			}
		}
	})
}
