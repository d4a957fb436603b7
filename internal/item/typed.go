package item

import (
	"encoding/base64"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// The SDK's own typed JSON does not serve here: it writes names in no fixed order, and reads {"S":null},
// {"S":"a","N":"1"} and unknown types without complaint.

// TypedJSON writes an item as a line of a table's export, {"Item":{"id":{"S":"a"}}}, with sorted names and
// without Sluice's own attributes.
func TypedJSON(attributes Item) ([]byte, error) {
	return encodeLine(map[string]any{"Item": ownMembers(attributes, typed)})
}

func typed(value Value) any {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return map[string]any{"S": v.Value}
	case *types.AttributeValueMemberN:
		return map[string]any{"N": v.Value}
	case *types.AttributeValueMemberB:
		return map[string]any{"B": Plain(v)}
	case *types.AttributeValueMemberBOOL:
		return map[string]any{"BOOL": v.Value}
	case *types.AttributeValueMemberSS:
		return map[string]any{"SS": Plain(v)}
	case *types.AttributeValueMemberBS:
		return map[string]any{"BS": Plain(v)}
	case *types.AttributeValueMemberNS:
		var texts []string
		for _, member := range Members(v) {
			texts = append(texts, fmt.Sprint(Plain(member)))
		}
		return map[string]any{"NS": texts}
	case *types.AttributeValueMemberM:
		members := make(map[string]any, len(v.Value))
		for name, member := range v.Value {
			members[name] = typed(member)
		}
		return map[string]any{"M": members}
	case *types.AttributeValueMemberL:
		elements := make([]any, len(v.Value))
		for i, element := range v.Value {
			elements[i] = typed(element)
		}
		return map[string]any{"L": elements}
	default:
		return map[string]any{"NULL": true}
	}
}

// FromTyped reads the members of a parsed object in DynamoDB's typed JSON, such as {"qty":{"N":"3"}}.
func FromTyped(members Item) (Item, error) {
	attributes, refusal := membersFromTyped(members, 1)
	if refusal != nil {
		return nil, refusal
	}
	return attributes, nil
}

func membersFromTyped(members Item, depth int) (attributes Item, first *FieldError) {
	attributes = make(Item, len(members))
	for name, member := range members {
		value, refusal := fromTyped(member, depth)
		attributes[name] = value
		if refusal != nil {
			refusal.inMember(name)
			if first == nil || refusal.Field < first.Field {
				first = refusal
			}
		}
	}
	return attributes, first
}

func fromTyped(wrapper Value, depth int) (Value, *FieldError) {
	if depth > MaxDepth {
		return nil, tooDeep()
	}
	if tagged := Fields(wrapper); len(tagged) == 1 {
		for tag, content := range tagged {
			if value, refusal := fromTagged(tag, content, depth); value != nil || refusal != nil {
				return value, refusal
			}
		}
	}
	return nil, &FieldError{Problem: `is not in DynamoDB's typed JSON, such as {"S":"text"} or {"N":"1"}`}
}

// fromTagged returns neither a value nor a refusal if the content does not suit the tag.
func fromTagged(tag string, content Value, depth int) (Value, *FieldError) {
	switch v := content.(type) {
	case *types.AttributeValueMemberS:
		return scalarFromTyped(tag, v)
	case *types.AttributeValueMemberBOOL:
		if tag == "BOOL" {
			return v, nil
		} else if tag == "NULL" && v.Value {
			return Null(), nil
		}
	case *types.AttributeValueMemberM:
		if tag == "M" {
			members, refusal := membersFromTyped(v.Value, depth+1)
			if refusal != nil {
				refusal.Field = "." + refusal.Field
			}
			return Object(members), refusal
		}
	case *types.AttributeValueMemberL:
		switch tag {
		case "L":
			return listFromTyped(v.Value, depth+1)
		case "SS", "NS", "BS":
			return setFromTyped(tag[:1], v.Value)
		}
	}
	return nil, nil
}

func scalarFromTyped(tag string, text *types.AttributeValueMemberS) (Value, *FieldError) {
	switch tag {
	case "S":
		return text, nil
	case "N":
		number, err := NumberOf(text.Value)
		if err != nil {
			return nil, &FieldError{Problem: err.Error()}
		}
		return number, nil
	case "B":
		data, err := base64.StdEncoding.DecodeString(text.Value)
		if err != nil {
			return nil, &FieldError{Problem: "is binary and not in base64"}
		}
		return Binary(data), nil
	}
	return nil, nil
}

func listFromTyped(elements []Value, depth int) (_ Value, refusal *FieldError) {
	list := make([]Value, len(elements))
	for i, element := range elements {
		list[i], refusal = fromTyped(element, depth)
		if refusal != nil {
			refusal.inElement(i)
			return nil, refusal
		}
	}
	return &types.AttributeValueMemberL{Value: list}, nil
}

func setFromTyped(memberTag string, elements []Value) (_ Value, refusal *FieldError) {
	members := make([]Value, len(elements))
	for i, element := range elements {
		members[i], refusal = fromTagged(memberTag, element, 1)
		if members[i] == nil {
			return nil, refusal
		}
	}
	set, err := SetOf(members)
	if err != nil {
		return nil, &FieldError{Problem: err.Error()}
	}
	return set, nil
}
