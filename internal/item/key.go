package item

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const (
	maxPartitionKeyBytes = 2048
	maxSortKeyBytes      = 1024
)

// KeyAttribute is one attribute of a table's or an index's key.
type KeyAttribute struct {
	Name string
	Type types.ScalarAttributeType
	Sort bool
}

// Schema is what a table demands of its items.
type Schema struct {
	Key     []KeyAttribute // the partition key, then the sort key if there is one
	Indexed []KeyAttribute
	// Indexes gives the partition key of each global index, by the index's name.
	Indexes map[string]string
	// RefusesTransactions is true of a global table with strong consistency.
	RefusesTransactions bool
}

// SchemaOf reads a table's description.
func SchemaOf(table *types.TableDescription) Schema {
	typeOf := map[string]types.ScalarAttributeType{}
	for _, definition := range table.AttributeDefinitions {
		typeOf[aws.ToString(definition.AttributeName)] = definition.AttributeType
	}
	read := func(elements []types.KeySchemaElement) (attributes []KeyAttribute) {
		for _, element := range elements {
			name := aws.ToString(element.AttributeName)
			attributes = append(attributes, KeyAttribute{Name: name, Type: typeOf[name], Sort: element.KeyType == types.KeyTypeRange})
		}
		return attributes
	}
	schema := Schema{Key: read(table.KeySchema), Indexes: map[string]string{}}
	schema.RefusesTransactions = table.MultiRegionConsistency == types.MultiRegionConsistencyStrong
	if len(schema.Key) > 1 && schema.Key[0].Sort {
		slices.Reverse(schema.Key)
	}
	for _, index := range table.GlobalSecondaryIndexes {
		for _, attribute := range read(index.KeySchema) {
			schema.Indexed = append(schema.Indexed, attribute)
			if !attribute.Sort {
				schema.Indexes[aws.ToString(index.IndexName)] = attribute.Name
			}
		}
	}
	for _, index := range table.LocalSecondaryIndexes {
		schema.Indexed = append(schema.Indexed, read(index.KeySchema)...)
	}
	return schema
}

// Key identifies an item. Two keys are == exactly when DynamoDB takes them for the same item.
type Key struct {
	Partition, Sort string
}

// String shows the key to a person.
func (k Key) String() string {
	if k.Sort == "" {
		return k.Partition
	}
	return k.Partition + " / " + k.Sort
}

// Encoded is the key as one string, different for different keys.
func (k Key) Encoded() string { return strconv.Itoa(len(k.Partition)) + ":" + k.Partition + k.Sort }

// ConformKey converts the key attributes to the table's types, in place, and returns the key.
func (s Schema) ConformKey(attributes Item) (Key, error) {
	var texts [2]string
	for i, attribute := range s.Key {
		value, present := attributes[attribute.Name]
		if !present {
			return Key{}, &FieldError{Field: attribute.Name, Problem: "is missing, and it is the table's key"}
		}
		converted, text, err := attribute.convert(value)
		if err != nil {
			return Key{}, &FieldError{Field: attribute.Name, Problem: "is the table's key and " + err.Error()}
		}
		attributes[attribute.Name], texts[i] = converted, text
	}
	return Key{Partition: texts[0], Sort: texts[1]}, nil
}

// ConformIndexes converts index keys in place. It takes out those that are null, and returns their names.
func (s Schema) ConformIndexes(attributes Item) (removed []string, err error) {
	for _, attribute := range s.Indexed {
		value, present := attributes[attribute.Name]
		if !present {
			continue
		}
		if IsNull(value) {
			delete(attributes, attribute.Name)
			removed = append(removed, attribute.Name)
			continue
		}
		converted, _, err := attribute.convert(value)
		if err != nil {
			return nil, &FieldError{Field: attribute.Name, Problem: "is an index key and " + err.Error()}
		}
		attributes[attribute.Name] = converted
	}
	return removed, nil
}

// KeyAttributes picks the table's key out of an item.
func (s Schema) KeyAttributes(attributes Item) Item {
	key := make(Item, len(s.Key))
	for _, attribute := range s.Key {
		key[attribute.Name] = attributes[attribute.Name]
	}
	return key
}

// Compare orders two items by key, as a Query would within a partition.
func (s Schema) Compare(a, b Item) int {
	for _, attribute := range s.Key {
		if order := Compare(a[attribute.Name], b[attribute.Name]); order != 0 {
			return order
		}
	}
	return 0
}

func sortable(value Value) string {
	switch v := value.(type) {
	case *types.AttributeValueMemberN:
		if number, err := ParseDecimal(v.Value); err == nil {
			return number.Sortable()
		}
		return v.Value
	case *types.AttributeValueMemberB:
		return string(v.Value)
	default:
		return Text(value)
	}
}

// convert returns value in the attribute's type, and its canonical text.
func (a KeyAttribute) convert(value Value) (Value, string, error) {
	text, isNumber := "", false
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		text = v.Value
	case *types.AttributeValueMemberN:
		text, isNumber = v.Value, true
	case *types.AttributeValueMemberB:
		text = base64.StdEncoding.EncodeToString(v.Value)
	default:
		return nil, "", a.wrongType(Kind(value))
	}
	if text == "" {
		return nil, "", errors.New("is empty")
	}
	switch a.Type {
	case types.ScalarAttributeTypeN:
		number, err := ParseDecimal(text)
		if errors.Is(err, ErrNotNumber) {
			return nil, "", a.wrongType("other text")
		}
		return Number(number.String()), number.String(), err
	case types.ScalarAttributeTypeB:
		raw, err := base64.StdEncoding.DecodeString(text)
		if err != nil || isNumber || len(raw) == 0 {
			return nil, "", a.wrongType("anything else")
		}
		return &types.AttributeValueMemberB{Value: raw}, base64.StdEncoding.EncodeToString(raw), a.checkLength(len(raw))
	default:
		if isNumber && !IsDigits(strings.TrimPrefix(text, "-")) {
			return nil, "", a.wrongType("a number with a fraction or exponent")
		}
		return String(text), text, a.checkLength(len(text))
	}
}

func (a KeyAttribute) wrongType(got string) error {
	wanted := map[types.ScalarAttributeType]string{"S": "a string", "N": "a number", "B": "base64 text"}[a.Type]
	return fmt.Errorf("must be %s, not %s", wanted, got)
}

func (a KeyAttribute) checkLength(length int) error {
	limit := maxPartitionKeyBytes
	if a.Sort {
		limit = maxSortKeyBytes
	}
	if length > limit {
		return fmt.Errorf("is %d bytes long, over the limit of %d", length, limit)
	}
	return nil
}

// AttributesOf gives a key's attributes the table's types.
func (s Schema) AttributesOf(k Key) (Item, error) {
	attributes := Item{}
	for i, attribute := range s.Key {
		attributes[attribute.Name] = String([]string{k.Partition, k.Sort}[i])
	}
	_, err := s.ConformKey(attributes)
	return attributes, err
}
