package announce

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/smithy-go"

	"github.com/sluice/sluice/internal/retry"
)

// An application's rule matches events by these two.
const source, detailType = "sluice", "Job Ended"

// Bus is an EventBridge event bus.
type Bus struct {
	Client *eventbridge.Client
	// Name can also be an ARN.
	Name  string
	Retry retry.Policy
}

func (b Bus) put(ctx context.Context, detail string) error {
	entry := types.PutEventsRequestEntry{
		EventBusName: &b.Name,
		Source:       aws.String(source),
		DetailType:   aws.String(detailType),
		Detail:       &detail,
	}
	err := b.Retry.Do(ctx, func(ctx context.Context) error {
		out, err := b.Client.PutEvents(ctx, &eventbridge.PutEventsInput{Entries: []types.PutEventsRequestEntry{entry}})
		switch {
		case err != nil:
			return err
		case len(out.Entries) == 1 && out.Entries[0].ErrorCode != nil:
			return &smithy.GenericAPIError{Code: *out.Entries[0].ErrorCode, Message: aws.ToString(out.Entries[0].ErrorMessage)}
		case len(out.Entries) != 1 || out.FailedEntryCount > 0:
			return retry.Again(errors.New("the reply does not confirm the event"), 0)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("putting an event on bus %s: %w", b.Name, err)
	}
	return nil
}
