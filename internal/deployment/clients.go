package deployment

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

// LoadAWS reads the SDK's usual variables and files, and tunes the result.
func LoadAWS(ctx context.Context) (aws.Config, error) {
	loaded, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return aws.Config{}, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if loaded.Region == "" {
		return aws.Config{}, errors.New("missing setting: AWS_REGION; set it, or choose a profile that has a region")
	}
	return Tune(loaded), nil
}

// Tune turns the SDK's own retries off, so that attempts never multiply, and keeps a connection for
// every call in flight, where the SDK keeps ten.
func Tune(c aws.Config) aws.Config {
	c.Retryer, c.RetryMaxAttempts = func() aws.Retryer { return aws.NopRetryer{} }, 0
	if c.ClientLogMode == 0 {
		c.Logger = logging.Nop{} // Nobody has asked for its notes, and they would break up JSON logs.
	}
	if client, ok := c.HTTPClient.(*awshttp.BuildableClient); ok || c.HTTPClient == nil {
		if client == nil {
			client = awshttp.NewBuildableClient()
		}
		pooled := client.WithTransportOptions(func(transport *http.Transport) {
			transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 4*writer.MaxCalls, 2*writer.MaxCalls
		})
		c.HTTPClient = pooled.Freeze()
	}
	c.HTTPClient = plainBodyClient{c.HTTPClient}
	if provider := c.Credentials; provider != nil {
		c.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			credentials, err := provider.Retrieve(ctx)
			if err != nil {
				err = retry.Fault(err, "set AWS credentials or AWS_PROFILE, or sign in again")
			}
			return credentials, err
		})
	}
	return c
}

func newS3(c aws.Config) *s3.Client {
	return s3.NewFromConfig(c, func(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil })
}
