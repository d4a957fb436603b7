// Package stack reads a deployment's settings from the outputs of CloudFormation or Terraform. The worker does not link it.
package stack

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/retry"
)

// FromCloudFormation reads the outputs of the template.
func FromCloudFormation(ctx context.Context, name string) (settings deployment.Settings, _ error) {
	config, err := deployment.LoadAWS(ctx)
	if err != nil {
		return settings, err
	}
	client := cloudformation.NewFromConfig(config)
	out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*cloudformation.DescribeStacksOutput, error) {
		return client.DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &name})
	})
	if err != nil {
		return settings, fmt.Errorf("reading stack %s in %s: %w", name, config.Region, err)
	}
	for _, stack := range out.Stacks {
		for _, output := range stack.Outputs {
			for _, setting := range deployment.All {
				if setting.Output == aws.ToString(output.OutputKey) {
					*setting.Field(&settings) = aws.ToString(output.OutputValue)
				}
			}
		}
	}
	if settings.StatusTable == "" {
		return settings, fmt.Errorf("stack %s has no output %s: is it Sluice's, and has it finished deploying?",
			name, deployment.StatusTable.Output)
	}
	return settings, nil
}
