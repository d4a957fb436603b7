package transform_test

import (
	"context"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/transform"
)

func TestPreviewRunsGoCodeAndCallsNoService(t *testing.T) {
	deletes := pipeline.Code{Writes: func(context.Context, record.Document) ([]change.Write, error) {
		return []change.Write{parseWrite("delete")}, nil
	}}
	for p, want := range map[*pipeline.Pipeline]change.Op{
		Pipeline(t, "write: merge"):                            change.Merge,
		Pipeline(t, `service: {url: "http://127.0.0.1:1/no"}`): change.Put,
		Must(Pipeline(t, "").WithCode(deletes))(t):             change.Delete,
	} {
		plan := transform.Preview(t.Context(), p, record.Document{Data: []byte(`{"pk":"p"}`)})
		Check(t, plan.Err)
		Equal(t, "the write", plan.Writes[0].Op, want)
	}
}
