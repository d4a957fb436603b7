// Package item converts JSON to DynamoDB values exactly, and knows what DynamoDB refuses.
package item

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/go-json-experiment/json/jsontext"
)

type (
	// Value is one DynamoDB value.
	Value = types.AttributeValue
	// Item is a DynamoDB item, or the members of a map.
	Item = map[string]Value
)

// ReservedPrefix starts the name of every attribute that Sluice adds to an item.
const ReservedPrefix = "_sluice"

// Parsed values take many times the memory of their text. These estimates bound that.
const (
	valueMemory = 96
	mapMemory   = 320
	// maxMemory is well above what the densest item of 400 KB needs.
	maxMemory = 48 << 20
)

var errTooManyValues = errors.New("the document has far more values than an item can hold")

// String makes a string value.
func String(text string) Value { return &types.AttributeValueMemberS{Value: text} }

// Number makes a number value from its decimal text.
func Number(text string) Value { return &types.AttributeValueMemberN{Value: text} }

// Binary makes a binary value.
func Binary(data []byte) Value { return &types.AttributeValueMemberB{Value: data} }

// Bool makes a boolean value.
func Bool(truth bool) Value { return &types.AttributeValueMemberBOOL{Value: truth} }

// Null makes a null.
func Null() Value { return &types.AttributeValueMemberNULL{Value: true} }

// Object makes a map value.
func Object(members Item) Value { return &types.AttributeValueMemberM{Value: members} }

// Fields is the content of a map value, and nil for any other.
func Fields(value Value) Item {
	if object, ok := value.(*types.AttributeValueMemberM); ok {
		return object.Value
	}
	return nil
}

// Text is the content of a string value, and empty for any other.
func Text(value Value) string {
	if text, ok := value.(*types.AttributeValueMemberS); ok {
		return text.Value
	}
	return ""
}

// Parse reads one JSON value. Numbers keep their text. It also estimates the memory that the value takes.
func Parse(data []byte, options ...jsontext.Options) (value Value, memory int, err error) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.memory = len(data)
	p.Reset(bytes.NewBuffer(TrimBOM(data)), options...)
	value, err = p.value()
	if errors.Is(err, errTooManyValues) {
		return nil, 0, err
	}
	if err != nil {
		return nil, 0, BadJSON(err)
	}
	end := int(p.InputOffset())
	if _, err := p.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, 0, &SyntaxError{"bad JSON: more text follows the value", end}
	}
	return value, p.memory, nil
}

// Memory estimates the bytes that a value takes, as Parse does.
func Memory(value Value) int {
	memory, children := valueMemory, Members(value)
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		memory += len(v.Value)
	case *types.AttributeValueMemberB:
		memory += len(v.Value)
	case *types.AttributeValueMemberL:
		children = v.Value
	case *types.AttributeValueMemberM:
		memory += mapMemory
		for name, member := range v.Value {
			memory += len(name) + Memory(member)
		}
	}
	for _, child := range children {
		memory += Memory(child)
	}
	return memory
}

type parser struct {
	jsontext.Decoder
	memory int
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func (p *parser) value() (Value, error) {
	p.memory += valueMemory
	if p.memory > maxMemory {
		return nil, errTooManyValues
	}
	token, err := p.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return String(token.String()), nil
	case '0':
		return Number(token.String()), nil
	case 't', 'f':
		return Bool(token.Bool()), nil
	case '{':
		return p.object()
	case '[':
		return p.array()
	default:
		return Null(), nil
	}
}

func (p *parser) object() (Value, error) {
	p.memory += mapMemory
	members := Item{}
	for p.PeekKind() != '}' {
		token, err := p.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		members[name], err = p.value()
		if err != nil {
			return nil, err
		}
	}
	_, err := p.ReadToken()
	return Object(members), err
}

func (p *parser) array() (Value, error) {
	elements := []Value{}
	for p.PeekKind() != ']' {
		element, err := p.value()
		if err != nil {
			return nil, err
		}
		elements = append(elements, element)
	}
	_, err := p.ReadToken()
	return &types.AttributeValueMemberL{Value: elements}, err
}

// Plain converts a value to the types of encoding/json, with numbers as json.Number, binary as base64
// and sets as sorted lists.
func Plain(value Value) any {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return v.Value
	case *types.AttributeValueMemberN:
		return json.Number(v.Value)
	case *types.AttributeValueMemberB:
		return base64.StdEncoding.EncodeToString(v.Value)
	case *types.AttributeValueMemberBOOL:
		return v.Value
	case *types.AttributeValueMemberM:
		members := make(map[string]any, len(v.Value))
		for name, member := range v.Value {
			members[name] = Plain(member)
		}
		return members
	case *types.AttributeValueMemberL:
		elements := make([]any, len(v.Value))
		for i, element := range v.Value {
			elements[i] = Plain(element)
		}
		return elements
	case *types.AttributeValueMemberSS, *types.AttributeValueMemberNS, *types.AttributeValueMemberBS:
		return Plain(&types.AttributeValueMemberL{Value: Members(value)})
	default:
		return nil
	}
}

// JSON writes an item on one line, with sorted names and without Sluice's own attributes.
func JSON(attributes Item) ([]byte, error) { return encodeLine(ownMembers(attributes, Plain)) }

func ownMembers(attributes Item, convert func(Value) any) map[string]any {
	members := make(map[string]any, len(attributes))
	for name, value := range attributes {
		if !IsReserved(name) {
			members[name] = convert(value)
		}
	}
	return members
}

func encodeLine(plain any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(plain); err != nil {
		return nil, fmt.Errorf("writing an item as JSON: %w", err)
	}
	return bytes.TrimSpace(line.Bytes()), nil
}

// ScalarText is the text of a string, number or boolean.
func ScalarText(value Value) (text string, ok bool) {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return v.Value, true
	case *types.AttributeValueMemberN:
		return v.Value, true
	case *types.AttributeValueMemberBOOL:
		return strconv.FormatBool(v.Value), true
	default:
		return "", false
	}
}

// ValueJSON writes one value as JSON does an item's. It is nil for nil.
func ValueJSON(value Value) json.RawMessage {
	if value == nil {
		return nil
	}
	line, _ := encodeLine(Plain(value)) // Plain gives only what can be encoded.
	return bytes.TrimSpace(line)
}
