// Package emulator is an AWS for trials and tests: an emulator behind a front, the resources of a
// deployment, and a poller that acts as Lambda's event source mapping. It reaches only loopback.
package emulator

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator/front"
)

const region, dummyKey = "us-east-1", "local"

// Cloud is an emulator behind a front.
type Cloud struct {
	*front.Front
	// Endpoint is set by Listen.
	Endpoint string
}

// New returns a Cloud that passes requests through a front to emulator.
func New(emulator http.Handler) *Cloud { return &Cloud{Front: front.New(emulator)} }

// Listen serves the cloud on loopback until ctx ends. Port 0 picks a free one.
func (c *Cloud) Listen(ctx context.Context, port int) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	c.Endpoint = "http://" + listener.Addr().String()
	server := &http.Server{Handler: c, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // Serve returns an error even when it is closed normally.
	return nil
}

// Untuned is the SDK's default configuration for an endpoint, with dummy credentials. It reads nothing
// from the environment.
func Untuned(endpoint string) aws.Config {
	return aws.Config{Region: region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider(dummyKey, dummyKey, "")}
}

// Config reaches the cloud over HTTP if it listens, and otherwise in process.
func (c *Cloud) Config() aws.Config {
	if c.Endpoint != "" {
		return deployment.Tune(Untuned(c.Endpoint))
	}
	config := Untuned("http://127.0.0.1")
	config.HTTPClient = &http.Client{Transport: front.Transport{Handler: c}}
	return deployment.Tune(config)
}

// Variable is one variable of a process's environment.
type Variable struct{ Name, Value string }

// Environment points any AWS client, and Sluice, at the listening cloud. An empty value must be unset.
func (c *Cloud) Environment(settings deployment.Settings) []Variable {
	variables := []Variable{
		{"AWS_ENDPOINT_URL", c.Endpoint}, {"AWS_REGION", region}, {"AWS_DEFAULT_REGION", region},
		{"AWS_ACCESS_KEY_ID", dummyKey}, {"AWS_SECRET_ACCESS_KEY", dummyKey}, {"AWS_EC2_METADATA_DISABLED", "true"},
		{"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false"}, {"AWS_SESSION_TOKEN", ""}, {"AWS_PROFILE", ""},
	}
	// A service's own endpoint would win over the general one.
	for _, service := range []string{
		"DYNAMODB", "KINESIS", "SQS", "S3", "SECRETS_MANAGER", "CLOUDFORMATION", "LAMBDA", "EVENTBRIDGE", "IAM", "CLOUDWATCH", "SNS",
	} {
		variables = append(variables, Variable{"AWS_ENDPOINT_URL_" + service, ""})
	}
	for _, setting := range deployment.All {
		variables = append(variables, Variable{setting.Variable, *setting.Field(&settings)})
	}
	return variables
}
