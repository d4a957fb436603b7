package exhaustive

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/middleware"

	"github.com/sluice/sluice/internal/emulator"
)

// cheapConfig has the SDK check, serialize and deserialize as ever, but not find an endpoint or sign. Those steps take
// a third of the time of a case, and the emulator looks at neither.
func cheapConfig(cloud *emulator.Cloud, handler http.HandlerFunc) aws.Config {
	config, described := cloud.Config(), new(describeOnce)
	config.HTTPClient = inProcess{handler}
	config.APIOptions = append(config.APIOptions, func(stack *middleware.Stack) error {
		stack.Build.Clear()
		stack.Finalize.Clear()
		if stack.ID() != "DescribeTable" {
			return nil
		}
		return stack.Initialize.Add(described, middleware.Before)
	})
	return config
}

type inProcess struct{ http.Handler }

func (h inProcess) Do(r *http.Request) (*http.Response, error) {
	if r.Body == nil {
		r.Body = http.NoBody
	}
	reply := httptest.NewRecorder()
	if r.Context().Err() == nil {
		h.ServeHTTP(reply, r)
	}
	return reply.Result(), r.Context().Err()
}

// describeOnce repeats the first description of a table. Every cold worker asks for one, and all tables here have the same keys.
type describeOnce struct {
	first atomic.Pointer[dynamodb.DescribeTableOutput]
}

func (*describeOnce) ID() string { return "DescribeOnce" }

func (d *describeOnce) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	if first := d.first.Load(); first != nil {
		return middleware.InitializeOutput{Result: new(*first)}, middleware.Metadata{}, nil
	}
	out, metadata, err := next.HandleInitialize(ctx, in)
	if err == nil {
		d.first.Store(out.Result.(*dynamodb.DescribeTableOutput))
	}
	return out, metadata, err
}
