package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// Fit says whether the file's writes can give a table its key, as far as that can be told without documents.
type Fit struct {
	// Impossible is why one of the writes would be refused for every document.
	Impossible error
	// FromDocuments are the key's attributes that a write does not set, and so must find in its document.
	FromDocuments []string
	// Unused are pk and sk, if a write sets them and the table has no such key.
	Unused []string
}

// Fit judges the writes to one table, by the name in the file, which is empty for the deployment's own.
func (p *Pipeline) Fit(table string, schema item.Schema) (fit Fit) {
	keys := slices.Concat(schema.Key, schema.Indexed)
	for _, w := range p.writesTo(table) {
		for _, attribute := range schema.Key {
			var misfit error
			a, isSet := w.assignmentOf(attribute.Name)
			switch {
			case isSet:
				misfit = a.misfit(attribute)
			case w.alters(attribute.Name):
				misfit = fmt.Errorf("one of the pipeline's writes has %s in remove, once or append", attribute.Name)
			case w.copies(attribute.Name):
				fit.FromDocuments = append(fit.FromDocuments, attribute.Name)
			default:
				misfit = fmt.Errorf("one of the pipeline's writes neither sets nor copies %s", attribute.Name)
			}
			fit.Impossible = cmp.Or(fit.Impossible, misfit)
		}
		for _, name := range []string{"pk", "sk"} {
			if _, isSet := w.assignmentOf(name); isSet && !hasAttribute(keys, name) {
				fit.Unused = append(fit.Unused, name)
			}
		}
	}
	fit.FromDocuments, fit.Unused = distinct(fit.FromDocuments), distinct(fit.Unused)
	return fit
}

// ExpiryAttributes names the attributes in which the writes to a table store their ttl.
func (p *Pipeline) ExpiryAttributes(table string) (names []string) {
	for _, w := range p.writesTo(table) {
		if w.ttl != nil {
			names = append(names, w.ttl.attribute)
		}
	}
	return distinct(names)
}

func hasAttribute(keys []item.KeyAttribute, name string) bool {
	return slices.ContainsFunc(keys, func(k item.KeyAttribute) bool { return k.Name == name })
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (p *Pipeline) writesTo(table string) (writes []*write) {
	for _, w := range p.writes {
		if w.table == table {
			writes = append(writes, w)
		}
	}
	return writes
}

func (w *write) assignmentOf(name string) (assignment, bool) {
	return named(w.set, name)
}

// alters reports whether the write removes the attribute, or builds on its stored value. It cannot do either to a key.
func (w *write) alters(name string) bool {
	named := func(a assignment) bool { return a.name == name }
	return slices.Contains(w.remove, name) || slices.ContainsFunc(w.once, named) || slices.ContainsFunc(w.append, named)
}

func (w *write) copies(name string) bool {
	whole := func(path field.Path) bool { return slices.Equal(path, field.Path{name}) }
	if w.pick != nil || w.op == change.Update {
		return slices.ContainsFunc(w.pick, whole)
	}
	return !slices.ContainsFunc(w.omit, whole)
}

// misfit says why the assignment can never give a key's attribute.
func (a assignment) misfit(key item.KeyAttribute) error {
	if a.readsReply {
		return fmt.Errorf("%s %w", a.setting, errAwaitsReply)
	}
	if a.constant != nil {
		_, err := item.Schema{Key: []item.KeyAttribute{key}}.ConformKey(item.Item{key.Name: a.constant})
		return err
	}
	for _, text := range a.template.Literals() {
		if key.Type == types.ScalarAttributeTypeN && strings.Trim(text, "0123456789.eE+-") != "" {
			return fmt.Errorf("%s contains the text %q, so it is never a number", a.setting, text)
		}
	}
	return nil
}
