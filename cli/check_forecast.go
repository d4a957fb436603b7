package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/cli/internal/check/forecast"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/stream"
)

// forecastFlags ask check for a month's cost.
type forecastFlags struct {
	Rate      recordRate    `group:"Forecast" placeholder:"N" help:"Forecast a month's cost at N Kinesis records a second, over all shards."`
	Window    *windowLength `group:"Forecast" placeholder:"SECONDS" help:"The mapping's batching window (default: 1, as in the template)."`
	BatchSize *int          `group:"Forecast" placeholder:"N" help:"The mapping's batch size (default: 1000, as in the template)."`
	Shards    *int          `group:"Forecast" placeholder:"N" help:"The stream's shards (default: your stream's, or 4, as a new one has)."`
}

// recordRate is in records a second. It is zero if none was given.
type recordRate float64

func (r *recordRate) Decode(flag *kong.DecodeContext) error {
	const least, most = 0.001, 10_000_000
	// Pop takes any word, so that a negative number is refused here and not taken for a flag.
	perSecond, err := strconv.ParseFloat(flag.Scan.Pop().String(), 64)
	if err != nil || !(perSecond >= least && perSecond <= most) {
		return errors.New("give the records a second as a number from 0.001 to 10000000, such as 10 or 0.5")
	}
	*r = recordRate(perSecond)
	return nil
}

// windowLength is in seconds.
type windowLength int

func (w *windowLength) Decode(flag *kong.DecodeContext) error {
	const longest = 300
	seconds, err := strconv.Atoi(strings.TrimSuffix(flag.Scan.Pop().String(), "s"))
	if err != nil || seconds < 0 || seconds > longest {
		return errors.New("give a whole number of seconds from 0 to 300, which is what Lambda allows")
	}
	*w = windowLength(seconds)
	return nil
}

func (f forecastFlags) validateForecast() error {
	const largestBatch = 10_000
	switch {
	case f.Rate == 0 && (f.Window != nil || f.BatchSize != nil || f.Shards != nil):
		return errors.New("--window, --batch-size and --shards are for a forecast, so give --rate too")
	case f.BatchSize != nil && (*f.BatchSize < 1 || *f.BatchSize > largestBatch):
		return fmt.Errorf("--batch-size is %d, and Lambda allows 1 to 10000", *f.BatchSize)
	case f.Shards != nil && *f.Shards < 1:
		return fmt.Errorf("--shards is %d, and must be at least 1", *f.Shards)
	default:
		return nil
	}
}

// traffic takes the number of shards from the stream, but only if check would call AWS without --rate too.
func (c checkCommand) traffic(ctx context.Context, settings deployment.Settings) (forecast.Traffic, error) {
	t := forecast.Traffic{
		Rate: float64(c.Rate), Shards: aws.ToInt(c.Shards), BatchSize: cmp.Or(aws.ToInt(c.BatchSize), forecast.DefaultBatchSize),
		Window: int(*cmp.Or(c.Window, new(windowLength(forecast.DefaultWindow)))),
	}
	if t.Shards > 0 || settings.Stream == "" || c.File != "" && !c.inspects(settings) {
		return t, nil
	}
	d, err := c.connectTo(ctx, settings)
	if err != nil {
		return t, err
	}
	summary, err := stream.Describe(ctx, kinesis.NewFromConfig(d.AWS), d.Stream)
	if err != nil {
		return t, fmt.Errorf("%w; --shards gives its shards without asking", err)
	}
	t.Shards = int(aws.ToInt32(summary.OpenShardCount))
	return t, nil
}
