package field_test

import (
	"testing"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestPathsAreReadAndWritten(t *testing.T) {
	for text, want := range map[string]field.Path{
		".":                     {},
		"a.b":                   {"a", "b"},
		"labels[k8s.io/name].x": {"labels", "k8s.io/name", "x"},
	} {
		Equal(t, text, Must(field.ParsePath(text))(t), want)
		Equal(t, text, want.String(), text)
	}
	for _, text := range []string{"", "a..b", "a[", "a[]"} {
		_, err := field.ParsePath(text)
		Refused(t, err, "is not a path")
	}
}

func TestGraftLeavesSharedObjectsAlone(t *testing.T) {
	shared := item.Item{"card": item.String("4111"), "total": item.Number("5")}
	fields := item.Item{"pay": item.Object(shared)}
	field.Path{"pay", "card"}.Graft(fields, nil)
	field.Path{"to", "city"}.Graft(fields, item.String("Oslo"))
	Equal(t, "the fields", string(Must(item.JSON(fields))(t)), `{"pay":{"total":5},"to":{"city":"Oslo"}}`)
	Equal(t, "the shared object", string(Must(item.JSON(shared))(t)), `{"card":"4111","total":5}`)
}
