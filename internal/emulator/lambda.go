package emulator

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

// Lambda is the part of Lambda's API that describes one worker, and disables and enables its mappings.
// A Poller that is given it obeys them.
type Lambda struct {
	// Others answers the requests for every other service.
	Others http.Handler
	// Runtime and Role describe the function. Set them before Deploy.
	Runtime types.Runtime
	Role    *string

	mu       sync.Mutex // guards the rest
	function types.FunctionConfiguration
	mappings []*mapping
}

// InProcess is the runtime of a worker that runs inside the sluice command. It has no zip, role or alarms.
const InProcess types.Runtime = "sluice-local"

// The indexes of Lambda.mappings.
const streamMapping, parkMapping = 0, 1

type mapping struct {
	configuration types.EventSourceMappingConfiguration
	// enabledAgain is nil while the mapping is enabled. Enabling it closes the channel.
	enabledAgain chan struct{}
	invocations  int
}

func (m *mapping) state() string {
	switch {
	case m.enabledAgain == nil:
		return "Enabled"
	case m.invocations > 0:
		return "Disabling"
	default:
		return "Disabled"
	}
}

func (m *mapping) describe() types.EventSourceMappingConfiguration {
	described := m.configuration
	described.State = new(m.state())
	return described
}

// Deploy creates the function and its mappings, as the template would.
func (l *Lambda) Deploy(name string, settings deployment.Settings, retries int32) {
	arn := func(service, resource string) *string {
		return new(fmt.Sprintf("arn:aws:%s:%s:000000000000:%s", service, region, resource))
	}
	variables := map[string]string{}
	for _, setting := range deployment.All {
		variables[setting.Variable] = *setting.Field(&settings)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.function = types.FunctionConfiguration{
		FunctionName: &name, FunctionArn: arn("lambda", "function:"+name), Timeout: new(int32(timeout.Seconds())),
		Environment: &types.EnvironmentResponse{Variables: variables}, Runtime: l.Runtime, Role: l.Role,
	}
	add := func(c types.EventSourceMappingConfiguration) {
		c.UUID, c.FunctionArn = new(fmt.Sprintf("00000000-0000-0000-0000-%012d", len(l.mappings)+1)), l.function.FunctionArn
		c.FunctionResponseTypes = []types.FunctionResponseType{types.FunctionResponseTypeReportBatchItemFailures}
		l.mappings = append(l.mappings, &mapping{configuration: c})
	}
	add(types.EventSourceMappingConfiguration{
		EventSourceArn: arn("kinesis", "stream/"+settings.Stream), StartingPosition: types.EventSourcePositionTrimHorizon,
		BatchSize: new(int32(batchSize)), MaximumRetryAttempts: &retries,
		DestinationConfig: &types.DestinationConfig{OnFailure: &types.OnFailure{Destination: new("arn:aws:s3:::" + settings.Bucket)}},
	})
	if settings.ParkQueueURL != "" {
		add(types.EventSourceMappingConfiguration{
			EventSourceArn: arn("sqs", path.Base(settings.ParkQueueURL)), BatchSize: new(int32(1)),
			ScalingConfig: &types.ScalingConfig{MaximumConcurrency: new(int32(drainers))},
		})
	}
}

// begin waits until a mapping is enabled, and counts an invocation as running until end is called. A nil Lambda never waits.
func (l *Lambda) begin(ctx context.Context, index int) (end func(), _ error) {
	if l == nil {
		return func() {}, nil
	}
	for {
		l.mu.Lock()
		m := l.mappings[index]
		enabledAgain := m.enabledAgain
		if enabledAgain == nil {
			m.invocations++
			l.mu.Unlock()
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				m.invocations--
			}, nil
		}
		l.mu.Unlock()
		select {
		case <-enabledAgain:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *Lambda) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource, forLambda := strings.CutPrefix(r.URL.Path, "/2015-03-31/")
	if !forLambda {
		l.Others.ServeHTTP(w, r)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	kind, id, _ := strings.Cut(resource, "/")
	at := slices.IndexFunc(l.mappings, func(m *mapping) bool { return *m.configuration.UUID == id })
	switch operation := r.Method + " " + kind; {
	case operation == "GET functions" && len(l.mappings) > 0 && (id == *l.function.FunctionName || id == *l.function.FunctionArn):
		answer(w, struct{ Configuration types.FunctionConfiguration }{l.function})
	case operation == "GET event-source-mappings" && id == "":
		var page struct {
			EventSourceMappings []types.EventSourceMappingConfiguration
		}
		for _, m := range l.mappings {
			page.EventSourceMappings = append(page.EventSourceMappings, m.describe())
		}
		answer(w, page)
	case operation == "GET event-source-mappings" && at >= 0:
		answer(w, l.mappings[at].describe())
	case operation == "PUT event-source-mappings" && at >= 0:
		l.mappings[at].update(w, r)
	default:
		jsonrpc.Reply(w, http.StatusNotFound, jsonrpc.Errorf("ResourceNotFoundException", "Sluice's local AWS has no %s %s", r.Method, resource))
	}
}

func (m *mapping) update(w http.ResponseWriter, r *http.Request) {
	var request struct{ Enabled *bool }
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&request); {
	case err != nil || request.Enabled == nil:
		jsonrpc.Reply(w, http.StatusBadRequest, jsonrpc.Errorf("InvalidParameterValueException", "Sluice's local AWS changes only Enabled"))
		return
	case m.state() == "Disabling":
		jsonrpc.Reply(w, http.StatusBadRequest, jsonrpc.Errorf("ResourceInUseException", "the mapping is being disabled"))
		return
	case *request.Enabled && m.enabledAgain != nil:
		close(m.enabledAgain)
		m.enabledAgain = nil
	case !*request.Enabled && m.enabledAgain == nil:
		m.enabledAgain = make(chan struct{})
	}
	answer(w, m.describe())
}

func answer[Body any](w http.ResponseWriter, body Body) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // It fails only if the caller has gone.
}
