package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/item"
)

// Keys gives each table's key and indexes by its name in a write. The deployment's own table has the empty name.
type Keys map[string]item.Schema

// ParseKeys reads the own table's key, and the others' as TABLE=NAME[,NAME].
func ParseKeys(own string, others []string) (_ Keys, err error) {
	keys := Keys{}
	keys[""], err = item.ParseKey(own)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		table, key, _ := strings.Cut(other, "=")
		keys[table], err = item.ParseKey(key)
		if err != nil || table == "" {
			return nil, fmt.Errorf("--table-key %q is not a table and its key, such as totals=pk,sk", other)
		}
	}
	return keys, nil
}

// AddIndexes gives the own table an index on each of some attributes, and the others theirs, as TABLE=NAME[,NAME...].
func (k Keys) AddIndexes(own, others []string) (err error) {
	k[""], err = k[""].WithIndexes(own)
	if err != nil {
		return fmt.Errorf("--index: %w", err)
	}
	for _, other := range others {
		table, names, found := strings.Cut(other, "=")
		if !found || table == "" {
			return fmt.Errorf("--table-index %q is not a table and its indexed attributes, such as totals=day,rank:N", other)
		}
		k[table], err = k.of(table).WithIndexes(strings.Split(names, ","))
		if err != nil {
			return fmt.Errorf("--table-index %q: %w", other, err)
		}
	}
	return nil
}

// of returns a table's key. A table whose key is not known gets the attribute names of the deployment's own table.
func (k Keys) of(table string) item.Schema {
	schema, known := k[table]
	if !known {
		for _, attribute := range k[""].Key {
			schema.Key = append(schema.Key, item.KeyAttribute{Name: attribute.Name, Sort: attribute.Sort})
		}
	}
	return schema
}

// Has reports whether an attribute is a key of a table or of one of its indexes.
func (k Keys) Has(table, attribute string) bool { return isKey(k.of(table), attribute) }

func isKey(schema item.Schema, attribute string) bool {
	named := func(key item.KeyAttribute) bool { return key.Name == attribute }
	return slices.ContainsFunc(schema.Key, named) || slices.ContainsFunc(schema.Indexed, named)
}

// Describe writes key attributes as NAME:TYPE.
func Describe(attributes []item.KeyAttribute) []string {
	names := make([]string, len(attributes))
	for i, attribute := range attributes {
		names[i] = attribute.Name + ":" + string(attribute.Type)
	}
	return names
}
