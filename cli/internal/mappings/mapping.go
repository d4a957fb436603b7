// Package mappings finds the event source mappings that feed a deployment's worker, and disables and enables them.
package mappings

import (
	"context"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/internal/retry"
)

// Mapping is an event source mapping, as Lambda describes it.
type Mapping types.EventSourceMappingConfiguration

// The states in which a mapping stays. The others, such as Disabling and Updating, pass by themselves.
const (
	Enabled  = "Enabled"
	Disabled = "Disabled"
)

// Source is what one of the worker's mappings reads.
type Source string

// The sources.
const (
	Stream    Source = "stream"
	ParkQueue Source = "parkQueue"
)

// Name is how a sentence names the source's mapping.
func (s Source) Name() string {
	if s == ParkQueue {
		return "the parking queue's mapping"
	}
	return "the stream's mapping"
}

// Source is only meaningful for a mapping that Find has returned.
func (m Mapping) Source() Source {
	if strings.Contains(aws.ToString(m.EventSourceArn), ":sqs:") {
		return ParkQueue
	}
	return Stream
}

// Paused reports whether the mapping is disabled, or on its way there.
func (m Mapping) Paused() bool { return strings.HasPrefix(aws.ToString(m.State), "Disabl") }

// StreamARN is the stream's, also where the mapping reads it through a consumer.
func (m Mapping) StreamARN() string {
	stream, _, _ := strings.Cut(aws.ToString(m.EventSourceArn), "/consumer/")
	return stream
}

// ReadsStream takes a Kinesis stream's name or its ARN.
func (m Mapping) ReadsStream(stream string) bool {
	return m.StreamARN() == stream || strings.HasSuffix(m.StreamARN(), ":stream/"+stream)
}

// ReadsQueue compares the account and the name, which are the path of a queue's URL and the end of its ARN.
func (m Mapping) ReadsQueue(queueURL string) bool {
	address, err := url.Parse(queueURL)
	return err == nil && address.Path != "" && m.Source() == ParkQueue &&
		strings.HasSuffix(aws.ToString(m.EventSourceArn), strings.ReplaceAll(address.Path, "/", ":"))
}

// List returns a function's mappings, or with a nil function all those of the region.
func List(ctx context.Context, client *lambda.Client, policy retry.Policy, function *string) (all []Mapping, _ error) {
	for request := (&lambda.ListEventSourceMappingsInput{FunctionName: function}); ; {
		page, err := retry.Fetch(ctx, policy, func(ctx context.Context) (*lambda.ListEventSourceMappingsOutput, error) {
			return client.ListEventSourceMappings(ctx, request)
		})
		if err != nil {
			return nil, err
		}
		for _, m := range page.EventSourceMappings {
			all = append(all, Mapping(m))
		}
		request.Marker = page.NextMarker
		if aws.ToString(page.NextMarker) == "" {
			return all, nil
		}
	}
}
