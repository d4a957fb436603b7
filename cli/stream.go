package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/stream"
)

// streamFlags are those of the commands that read the stream.
type streamFlags struct {
	periodFlags
	ReadLimit readLimit `default:"50%" placeholder:"N%|off" help:"${read_limit_help}"`
}

// openStream also shows the records that are read, until progress is closed.
func (f streamFlags) openStream(ctx context.Context, d *deployment.Deployment) (*stream.Stream, *terminal.Progress, error) {
	const softMemoryLimit = 176 << 20
	deployment.TuneMemoryFor(softMemoryLimit)
	opened, err := stream.Open(ctx, kinesis.NewFromConfig(d.AWS), d.Stream, float64(f.ReadLimit))
	if err != nil {
		return nil, nil, err
	}
	progress := terminal.NewProgress(os.Stderr, "records read")
	opened.Progress = progress.Counter("records read")
	return opened, progress, nil
}

// percentage is a share above 0 and up to 1.
type percentage float64

func (p *percentage) UnmarshalText(text []byte) error {
	number, hasSign := strings.CutSuffix(string(text), "%")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || !hasSign || !(value > 0 && value <= 100) {
		return fmt.Errorf("%q is not a percentage above 0%% and up to 100%%, such as 25%%", text)
	}
	*p = percentage(value / 100)
	return nil
}

// readLimit is zero for none.
type readLimit percentage

func (l *readLimit) UnmarshalText(text []byte) error {
	if string(text) == "off" {
		*l = 0
		return nil
	}
	return (*percentage)(l).UnmarshalText(text)
}
