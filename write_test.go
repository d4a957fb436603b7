package sluice_test

import (
	"context"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/library"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// asked is what the engine is given for a write.
func asked(t *testing.T, w sluice.Write) change.Write {
	t.Helper()
	transform := sluice.Transform(func(context.Context, sluice.Document) ([]sluice.Write, error) { return []sluice.Write{w}, nil })
	code := library.Code(transform, []sluice.Option{})
	return Must(code.Writes(t.Context(), record.Document{}))(t)[0]
}

func TestElseFailReachesTheEngine(t *testing.T) {
	merge := sluice.Merge(key)
	Equal(t, "without it", asked(t, merge.IfExists()).MissFails, false)
	Equal(t, "after IfExists", asked(t, merge.IfExists().ElseFail()).MissFails, true)
	Equal(t, "before IfExists", asked(t, merge.ElseFail().IfExists()).MissFails, true)
}

func TestVersionInReachesTheEngine(t *testing.T) {
	want := change.VersionAttribute{Path: []string{"a.b"}}
	Equal(t, "without it", asked(t, sluice.Put(key).Version(1)).VersionAttribute, change.VersionAttribute{})
	Equal(t, "after Version", asked(t, sluice.Put(key).Version(1).VersionIn("a.b")).VersionAttribute, want)
	Equal(t, "before Version", asked(t, sluice.Delete(key).VersionIn("a.b").Version(1)).VersionAttribute, want)
}
