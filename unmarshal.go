package sluice

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

var (
	sdkItemType     = reflect.TypeFor[item.Item]()
	unmarshalerType = reflect.TypeFor[attributevalue.Unmarshaler]()
)

// attributesOf checks that an item can be read into a value, and names the attributes that a struct has fields for.
func attributesOf(into any) ([]string, error) {
	if into == nil {
		return nil, nil
	}
	pointer := reflect.ValueOf(into)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return nil, fmt.Errorf("an item cannot be read into this %T: give Get the address of a struct or a map", into)
	}
	return slices.Sorted(maps.Keys(fieldsOf(pointer.Type()))), nil
}

// knownFields keeps the answers of fieldsOf, as a function reads into the same few types for every document.
var knownFields sync.Map

// fieldsOf gives the index of each field that attributevalue stores, by attribute name. It is empty unless t leads to a struct.
func fieldsOf(t reflect.Type) map[string][]int {
	fields, known := knownFields.Load(t)
	if !known {
		fields, _ = knownFields.LoadOrStore(t, findFields(t))
	}
	return fields.(map[string][]int)
}

func findFields(t reflect.Type) map[string][]int {
	type embedded struct {
		reflect.Type
		index []int
	}
	fields, seen := map[string][]int{}, map[reflect.Type]bool{}
	// A field hides those of its name in embedded structs, so the outer structs come first.
	for queue := []embedded{{Type: pointee(t)}}; len(queue) > 0; queue = queue[1:] {
		outer := queue[0]
		if outer.Kind() != reflect.Struct || seen[outer.Type] {
			continue
		}
		seen[outer.Type] = true
		for field := range outer.Fields() {
			tag, _, _ := strings.Cut(field.Tag.Get("dynamodbav"), ",")
			name, index := cmp.Or(tag, field.Name), slices.Concat(outer.index, field.Index)
			switch {
			case tag == "" && field.Anonymous && pointee(field.Type).Kind() == reflect.Struct:
				queue = append(queue, embedded{pointee(field.Type), index})
			case tag != "-" && field.IsExported() && fields[name] == nil:
				fields[name] = index
			}
		}
	}
	return fields
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// unmarshal fills into, which attributesOf has accepted. It shares no memory with stored, which is the engine's.
func unmarshal(stored item.Item, into any) error {
	if into == nil {
		return nil
	}
	// The copy also keeps the engine's item from a type's own UnmarshalDynamoDBAttributeValue.
	copied, target := clone(item.Object(stored)), reflect.ValueOf(into).Elem()
	if isSDKItem(target.Type()) {
		if target.IsNil() {
			target.Set(reflect.MakeMap(target.Type()))
		}
		maps.Copy(target.Convert(sdkItemType).Interface().(item.Item), item.Fields(copied))
		return nil
	}
	if err := attributevalue.Unmarshal(copied, into); err != nil {
		return err
	}
	refillInterfaces(target, copied)
	return nil
}

func isSDKItem(t reflect.Type) bool { return t.Kind() == reflect.Map && t.ConvertibleTo(sdkItemType) }

// refillInterfaces replaces what attributevalue has put into interface values. It rounds numbers to a float64 there, and
// gives a set as a slice, which it would store again as a list.
func refillInterfaces(target reflect.Value, stored item.Value) {
	if !target.CanSet() || item.IsNull(stored) || target.Addr().Type().Implements(unmarshalerType) {
		return
	}
	switch target.Kind() {
	case reflect.Interface:
		if target.NumMethod() == 0 && target.Elem().Kind() != reflect.Pointer {
			target.Set(reflect.ValueOf(lossless(stored)))
		}
	case reflect.Pointer:
		refillInterfaces(target.Elem(), stored)
	case reflect.Slice, reflect.Array:
		if list, ok := stored.(*types.AttributeValueMemberL); ok {
			for i := range min(target.Len(), len(list.Value)) {
				refillInterfaces(target.Index(i), list.Value[i])
			}
		}
	case reflect.Map:
		refillMap(target, item.Fields(stored))
	case reflect.Struct:
		refillStruct(target, item.Fields(stored))
	default:
	}
}

func refillMap(target reflect.Value, stored item.Item) {
	for key, value := range target.Seq2() {
		if member := stored[fmt.Sprint(key.Interface())]; member != nil {
			settable := reflect.New(value.Type()).Elem()
			settable.Set(value)
			refillInterfaces(settable, member)
			target.SetMapIndex(key, settable)
		}
	}
}

func refillStruct(target reflect.Value, stored item.Item) {
	fields := fieldsOf(target.Type())
	for name, member := range stored {
		index := fields[name]
		for fieldName, fieldIndex := range fields {
			if index == nil && strings.EqualFold(fieldName, name) { // As attributevalue matches them.
				index = fieldIndex
			}
		}
		if field, err := target.FieldByIndexErr(index); index != nil && err == nil {
			refillInterfaces(field, member)
		}
	}
}

// lossless is a Go value that marshals to the same stored value again.
func lossless(stored item.Value) any {
	switch v := stored.(type) {
	case *types.AttributeValueMemberB:
		return v.Value
	case *types.AttributeValueMemberBS:
		return v.Value
	case *types.AttributeValueMemberSS:
		return StringSet(v.Value)
	case *types.AttributeValueMemberNS:
		return NumberSet(mapSlice(v.Value, func(text string) json.Number { return json.Number(text) }))
	case *types.AttributeValueMemberL:
		return mapSlice(v.Value, lossless)
	case *types.AttributeValueMemberM:
		return mapValues(v.Value, lossless)
	default:
		return item.Plain(stored)
	}
}

// clone copies deeply. It sorts sets, whose order DynamoDB does not keep, so that every run of a function sees the same.
func clone(value item.Value) item.Value {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return item.String(v.Value)
	case *types.AttributeValueMemberN:
		return item.Number(v.Value)
	case *types.AttributeValueMemberBOOL:
		return item.Bool(v.Value)
	case *types.AttributeValueMemberB:
		return item.Binary(append([]byte{}, v.Value...))
	case *types.AttributeValueMemberSS:
		return &types.AttributeValueMemberSS{Value: slices.Sorted(slices.Values(v.Value))}
	case *types.AttributeValueMemberNS:
		byValue := func(a, b string) int { return item.Compare(item.Number(a), item.Number(b)) }
		return &types.AttributeValueMemberNS{Value: slices.SortedFunc(slices.Values(v.Value), byValue)}
	case *types.AttributeValueMemberBS:
		return &types.AttributeValueMemberBS{Value: slices.SortedFunc(slices.Values(mapSlice(v.Value, bytes.Clone)), bytes.Compare)}
	case *types.AttributeValueMemberL:
		return &types.AttributeValueMemberL{Value: mapSlice(v.Value, clone)}
	case *types.AttributeValueMemberM:
		return item.Object(mapValues(v.Value, clone))
	default:
		return item.Null()
	}
}

func mapSlice[From, To any](elements []From, convert func(From) To) []To {
	converted := make([]To, len(elements))
	for i, element := range elements {
		converted[i] = convert(element)
	}
	return converted
}

func mapValues[To any](members item.Item, convert func(item.Value) To) map[string]To {
	converted := make(map[string]To, len(members))
	for name, member := range members {
		converted[name] = convert(member)
	}
	return converted
}
