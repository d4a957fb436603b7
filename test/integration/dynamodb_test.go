package integration

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

// These tests check that the embedded DynamoDB and an independent emulator give the same answers.

const (
	nines  = "99999999999999999999999999999999999999"
	stored = `{"pk":{"S":"a"},"sk":{"S":"s"},"n":{"N":"0.1"},"big":{"N":"` + nines + `"},"s":{"S":"text"},"a, b.c":{"N":"1"},
		"ss":{"SS":["x"]},"ns":{"NS":["1"]},"bs":{"BS":["AQ=="]},"m":{"M":{"k":{"N":"1"}}}}`
	values = `{":one":{"N":"1"},":fifth":{"N":"0.2"},":tiny":{"N":"1e-38"},":back":{"N":"-1"},":minus":{"N":"-0.3"},
		":less":{"N":"99999999999999999999999999999999999998"},
		":te":{"S":"te"},":N":{"S":"N"},":ss":{"SS":["x","y"]},":ns":{"NS":["1","2"]},":bs":{"BS":["AQ==","Ag=="]}}`
)

func wire(t *testing.T, text string) item.Item {
	t.Helper()
	return Must(attributevalue.UnmarshalMapJSON([]byte(text)))(t)
}

func keyOf(pk string) item.Item { return item.Item{"pk": item.String(pk), "sk": item.String("s")} }

// updateOf gives the expressions the placeholders that they use, and no others.
func updateOf(b *Bed, t *testing.T, expression, condition string) *types.Update {
	t.Helper()
	u := &types.Update{TableName: &b.Table, Key: keyOf("a"), UpdateExpression: &expression}
	if condition != "" {
		u.ConditionExpression = &condition
	}
	if strings.Contains(expression+condition, "#odd") {
		u.ExpressionAttributeNames = map[string]string{"#odd": "a, b.c"}
	}
	known := wire(t, values)
	known[":huge"] = item.String(strings.Repeat("x", 400<<10-50))
	for _, name := range regexp.MustCompile(`:\w+`).FindAllString(expression+" "+condition, -1) {
		if u.ExpressionAttributeValues == nil {
			u.ExpressionAttributeValues = item.Item{}
		}
		if value, defined := known[name]; defined {
			u.ExpressionAttributeValues[name] = value
		}
	}
	return u
}

func reset(b *Bed, t *testing.T) {
	t.Helper()
	Must(b.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &b.Table, Item: wire(t, stored)}))(t)
}

func updateAlone(b *Bed, t *testing.T, u *types.Update) (*dynamodb.UpdateItemOutput, error) {
	return b.DynamoDB.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
		TableName: u.TableName, Key: u.Key, UpdateExpression: u.UpdateExpression, ConditionExpression: u.ConditionExpression,
		ExpressionAttributeNames:  u.ExpressionAttributeNames,
		ExpressionAttributeValues: u.ExpressionAttributeValues,
		ReturnValues:              types.ReturnValueAllNew,
	})
}

// updateSecond makes the update the second action of a transaction, after the put of the item "other".
func updateSecond(b *Bed, t *testing.T, u *types.Update) error {
	_, err := b.DynamoDB.TransactWriteItems(t.Context(), &dynamodb.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{
		{Put: &types.Put{TableName: &b.Table, Item: keyOf("other")}}, {Update: u},
	}})
	return err
}

func read(b *Bed, t *testing.T, pk string) item.Item {
	t.Helper()
	return Must(b.DynamoDB.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &b.Table, Key: keyOf(pk)}))(t).Item
}

// codes gives an error's code, or a cancelled transaction's reasons.
func codes(err error) string {
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		var reasons []string
		for _, reason := range cancelled.CancellationReasons {
			reasons = append(reasons, aws.ToString(reason.Code))
		}
		return strings.Join(reasons, " ")
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return fmt.Sprint(err)
}

func show(value item.Value) string {
	switch v := value.(type) {
	case nil:
		return "absent"
	case *types.AttributeValueMemberN:
		return v.Value
	case *types.AttributeValueMemberSS:
		return fmt.Sprint(slices.Sorted(slices.Values(v.Value)))
	case *types.AttributeValueMemberNS:
		return fmt.Sprint(slices.Sorted(slices.Values(v.Value)))
	case *types.AttributeValueMemberBS:
		return fmt.Sprint(len(v.Value), " blobs")
	case *types.AttributeValueMemberM:
		return "k: " + show(v.Value["k"])
	default:
		return item.Text(v)
	}
}

func TestUpdatesAloneAndInTransactions(t *testing.T) {
	b := setup(t, Options{})
	type example struct{ expression, attribute, want string }
	examples := []example{
		{"ADD n :fifth", "n", "0.3"},
		{"ADD n :minus", "n", "-0.2"},
		{"ADD fresh :less", "fresh", nines[1:] + "8"},
		{"SET s = :te ADD #odd :one REMOVE n", "a, b.c", "2"},
		{"ADD big :back", "big", nines[1:] + "8"},
		{"ADD ss :ss", "ss", "[x y]"},
		{"ADD ns :ns", "ns", "[1 2]"},
		{"ADD bs :bs", "bs", "2 blobs"},
		{"DELETE ss :ss", "ss", "absent"},
		{"REMOVE #odd, nothing", "a, b.c", "absent"},
		{"SET n = if_not_exists(n, :one)", "n", "0.1"},
		{"SET fresh = if_not_exists(s, :one)", "fresh", "text"},
		{"SET fresh = if_not_exists(fresh, :one) + :one", "fresh", "2"},
		{"SET n = :one, fresh = n", "fresh", "0.1"},
		{"SET m.k = :te", "m", "k: te"},
	}
	if os.Getenv(EndpointVariable) == "" {
		examples = append(examples, // moto cannot parse the first, and rounds a fraction to 28 digits.
			example{"SET fresh = if_not_exists(fresh, if_not_exists(s, :one))", "fresh", "text"},
			example{"ADD n :tiny", "n", "0.1" + strings.Repeat("0", 36) + "1"},
		)
	}
	for _, c := range examples {
		reset(b, t)
		Equal(t, c.expression, show(Must(updateAlone(b, t, updateOf(b, t, c.expression, "")))(t).Attributes[c.attribute]), c.want)
		reset(b, t)
		Check(t, updateSecond(b, t, updateOf(b, t, c.expression, "")))
		Equal(t, c.expression+", in a transaction", show(read(b, t, "a")[c.attribute]), c.want)
	}
}

func TestConditions(t *testing.T) {
	b := setup(t, Options{})
	reset(b, t)
	for condition, holds := range map[string]bool{
		"attribute_exists(#odd) AND attribute_not_exists(nothing)": true,
		"attribute_type(n, :N) AND NOT attribute_type(s, :N)":      true,
		"begins_with(s, :te) AND s > :te":                          true,
		"n BETWEEN :minus AND :fifth AND m.k = :one":               true,
		"big > :less AND big <> :less":                             true,
		"n < :one OR n > :one AND n > :less":                       true,
		"(n < :one OR n > :one) AND n > :less":                     false,
		"NOT n < :one AND n > :one":                                false,
		"n BETWEEN :fifth AND :one":                                false,
		"big <= :less":                                             false,
		"nothing < :one OR nothing >= :one":                        false,
	} {
		alone, second := "<nil>", "<nil>"
		if !holds {
			alone, second = "ConditionalCheckFailedException", "None ConditionalCheckFailed"
		}
		u := updateOf(b, t, "REMOVE nothing", condition)
		_, err := updateAlone(b, t, u)
		Equal(t, condition, codes(err), alone)
		Equal(t, condition+", in a transaction", codes(updateSecond(b, t, u)), second)
	}
}

func TestRefusedUpdatesChangeNothing(t *testing.T) {
	b := setup(t, Options{})
	reset(b, t)
	for _, c := range []struct {
		expression, condition, alone, second string
		// lenient marks what moto accepts, or refuses with another error.
		lenient bool
	}{
		{"ADD s :one", "n > :one", "ConditionalCheckFailedException", "None ConditionalCheckFailed", false},
		{"ADD n :undefined, big :one", "", "ValidationException", "ValidationException", false},
		{"ADD s :one", "", "ValidationException", "None ValidationError", true},
		{"ADD ns :ss", "", "ValidationException", "None ValidationError", true},
		{"ADD big :fifth", "", "ValidationException", "None ValidationError", true},
		{"SET s = :huge", "", "ValidationException", "None ValidationError", true},
		{"SET n = :one REMOVE n", "", "ValidationException", "ValidationException", false},
		{"SET sk = :te", "", "ValidationException", "ValidationException", false},
		{"REMOVE n", "((n < :one))", "ValidationException", "ValidationException", true},
	} {
		if c.lenient && os.Getenv(EndpointVariable) != "" {
			continue
		}
		u := updateOf(b, t, c.expression, c.condition)
		_, err := updateAlone(b, t, u)
		Equal(t, c.expression, codes(err), c.alone)
		Equal(t, c.expression+", in a transaction", codes(updateSecond(b, t, u)), c.second)
	}
	u := updateOf(b, t, "REMOVE n", "")
	u.ExpressionAttributeNames = map[string]string{"#unused": "n"}
	_, err := updateAlone(b, t, u)
	Equal(t, "an unused name", codes(err), "ValidationException")
	Equal(t, "n, and the other item", []string{show(read(b, t, "a")["n"]), show(read(b, t, "other")["pk"])}, []string{"0.1", "absent"})
}

func TestQueryPagesInBothDirections(t *testing.T) {
	b := setup(t, Options{})
	for _, pk := range []string{"a", "b", "c"} {
		for _, sk := range []string{"x2", "w", "x1", "x3", "y"} {
			key := item.Item{"pk": item.String(pk), "sk": item.String(sk)}
			Must(b.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &b.Table, Item: key}))(t)
		}
	}
	for forward, want := range map[bool]string{true: "bx1 bx2 bx3 ", false: "bx3 bx2 bx1 "} {
		got, pages := "", dynamodb.NewQueryPaginator(b.DynamoDB, &dynamodb.QueryInput{
			TableName: &b.Table, KeyConditionExpression: aws.String("pk = :b AND begins_with(sk, :x)"), Limit: aws.Int32(2),
			ExpressionAttributeValues: item.Item{":b": item.String("b"), ":x": item.String("x")}, ScanIndexForward: &forward,
		})
		for pages.HasMorePages() {
			for _, found := range Must(pages.NextPage(t.Context()))(t).Items {
				got += show(found["pk"]) + show(found["sk"]) + " "
			}
		}
		Equal(t, "the items", got, want)
	}
}
