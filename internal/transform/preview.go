package transform

import (
	"context"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Preview is a document's plan with its writes as far as they can be told without a service. Go code is run,
// with its retries, since nothing else can tell.
func Preview(ctx context.Context, t Transform, d record.Document) Plan {
	plan := t.Plan(d)
	if plan.Call == nil {
		return plan
	}
	if traits := t.Traits(); traits.Code {
		plan.Writes, plan.Err = retry.Fetch(ctx, traits.Calls.Retry, plan.Call)
	}
	return plan
}

// Only returns a Tables that knows one table, the deployment's own. Any other is taken to need no key.
func Only(table Table) Tables {
	return func(name string) (Table, error) {
		if name != "" && name != table.Name {
			return Table{Name: name}, nil
		}
		return table, nil
	}
}
