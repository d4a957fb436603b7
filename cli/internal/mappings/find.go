package mappings

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/retry"
)

// Client reaches one deployment's mappings.
type Client struct {
	lambda   *lambda.Client
	settings deployment.Settings
	policy   retry.Policy
}

// NewClient needs the deployment's stream, table and status table.
func NewClient(d *deployment.Deployment, policy retry.Policy) Client {
	return Client{lambda.NewFromConfig(d.AWS), d.Settings, policy}
}

// Find returns the worker's mappings from the stream and from its parking queue. The worker is the function on the stream
// that has the deployment's table and status table: an older handler of the same table has no status table.
func (c Client) Find(ctx context.Context) ([]Mapping, error) {
	all, err := List(ctx, c.lambda, c.policy, nil)
	if err != nil {
		return nil, fmt.Errorf("listing the event source mappings: %w", err)
	}
	var found []Mapping
	var unread error
	for _, m := range all {
		if !m.ReadsStream(c.settings.Stream) {
			continue
		}
		variables, err := c.variablesOf(ctx, m.FunctionArn)
		if err != nil {
			// The operator's policy may not read the stream's other consumers, so this matters only if the worker is not found.
			unread = fmt.Errorf("reading function %s, which may be the worker: %w", aws.ToString(m.FunctionArn), err)
			continue
		}
		if variables[deployment.Table.Variable] != c.settings.Table || variables[deployment.StatusTable.Variable] != c.settings.StatusTable {
			continue
		}
		found = append(found, m)
		for _, other := range all {
			drains := aws.ToString(other.FunctionArn) == aws.ToString(m.FunctionArn) && other.ReadsQueue(variables[deployment.ParkQueue.Variable])
			if drains && !slices.ContainsFunc(found, other.is) {
				found = append(found, other)
			}
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case unread != nil:
		return nil, unread
	}
	return nil, fmt.Errorf("no function on stream %s has the table %s and the status table %s: check the region and those names, "+
		"or run sluice doctor", c.settings.Stream, c.settings.Table, c.settings.StatusTable)
}

func (m Mapping) is(other Mapping) bool { return aws.ToString(m.UUID) == aws.ToString(other.UUID) }

// variablesOf returns none for a function that was deleted. Its mappings outlive it.
func (c Client) variablesOf(ctx context.Context, function *string) (map[string]string, error) {
	out, err := retry.Fetch(ctx, c.policy, func(ctx context.Context) (*lambda.GetFunctionOutput, error) {
		return c.lambda.GetFunction(ctx, &lambda.GetFunctionInput{FunctionName: function})
	})
	switch _, deleted := errors.AsType[*types.ResourceNotFoundException](err); {
	case deleted:
		return nil, nil
	case err != nil:
		return nil, err
	case out.Configuration.Environment == nil:
		return nil, nil
	case out.Configuration.Environment.Error != nil:
		return nil, errors.New(aws.ToString(out.Configuration.Environment.Error.Message))
	}
	return out.Configuration.Environment.Variables, nil
}
