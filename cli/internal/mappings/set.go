package mappings

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"github.com/sluice/sluice/internal/retry"
)

const pollEvery = time.Second

// busyCodes are Lambda's answers while another change to the mapping is under way, or while it gets too many calls.
var busyCodes = []string{"ResourceInUseException", "ResourceConflictException", "TooManyRequestsException"}

var errDeleted = errors.New("it has been deleted, perhaps by a deploy that replaces it")

// Set brings a mapping to the state Enabled or Disabled, and waits until it is there or ctx ends. It returns the last state
// that it saw, also with an error. A mapping that is already there is not updated.
func (c Client) Set(ctx context.Context, m Mapping, wanted string) (state string, _ error) {
	for state = aws.ToString(m.State); state != wanted; {
		var err error
		if state == Enabled || state == Disabled {
			err = c.policy.Do(ctx, func(ctx context.Context) error {
				request := &lambda.UpdateEventSourceMappingInput{UUID: m.UUID, Enabled: new(wanted == Enabled)}
				_, err := c.lambda.UpdateEventSourceMapping(ctx, request)
				return err
			})
		}
		if err != nil && !isBusy(err) {
			return state, err
		}
		if err := retry.Sleep(ctx, pollEvery); err != nil {
			return state, err
		}
		switch latest, err := c.stateOf(ctx, m); {
		case err == nil:
			state = latest
		case !isBusy(err):
			return state, err
		}
	}
	return state, nil
}

func isBusy(err error) bool { return retry.HasCode(err, busyCodes...) }

// stateOf lists the function's mappings, because that needs no permission beyond those of Find.
func (c Client) stateOf(ctx context.Context, m Mapping) (string, error) {
	all, err := List(ctx, c.lambda, c.policy, m.FunctionArn)
	if err != nil {
		return "", err
	}
	at := slices.IndexFunc(all, m.is)
	if at < 0 {
		return "", errDeleted
	}
	return aws.ToString(all[at].State), nil
}
