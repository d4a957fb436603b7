package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/producer"
)

type checkCommand struct {
	inputFlags
	Key string `placeholder:"NAME[,NAME]" help:"${check_key_help}"`
	trialFlags
	Show   uint16 `default:"3" help:"How many writes to show."`
	Strict bool   `help:"Exit with 3 if there is any warning or refusal."`
	jsonFlag
	deploymentFlags
}

// trialFlags stand in for what a pipeline needs of a deployment, beside its own table.
type trialFlags struct {
	TableKey     []string `sep:"none" placeholder:"TABLE=NAME[,NAME]" help:"${table_key_help}"`
	ServiceReply string   `placeholder:"JSON" help:"Take this for the service's reply to every document, and make no call."`
}

func (f trialFlags) stub(p *pipeline.Pipeline) (_ *pipeline.Pipeline, err error) {
	if f.ServiceReply == "" {
		return p, nil
	}
	p, err = p.WithReply([]byte(f.ServiceReply))
	if err != nil {
		return nil, fmt.Errorf("--service-reply: %w", err)
	}
	return p, nil
}

func (checkCommand) Help() string {
	return `Given a stack or a table, it checks against the real key and index types. It never calls the service.
Refusals are a result, so they exit with 0 unless --strict is given.

Example:

  sluice check orders.jsonl --pipeline pipeline/pipeline.yaml`
}

const ignoresKeys = "the stream's record distribution is AUTO, which ignores partition keys: " +
	"an item's records have no order unless the pipeline names a version"

func (c checkCommand) Run(ctx context.Context) error {
	settings, err := c.settings(ctx)
	if err != nil {
		return err
	}
	trial := check.Check{Show: int(c.Show)}
	trial.Pipeline, err = c.load(settings.PipelineFile)
	if err != nil {
		return err
	}
	trial.Pipeline, err = c.stub(trial.Pipeline)
	if err != nil {
		return err
	}
	trial.Keys, err = check.ParseKeys(cmp.Or(c.Key, "pk,sk"), c.TableKey)
	if err != nil {
		return err
	}
	var warnings []string
	if c.Key == "" && settings.Table != "" {
		warnings, err = c.inspect(ctx, settings, &trial)
		if err != nil {
			return err
		}
	}
	file, err := c.open(ctx)
	if err != nil {
		return err
	}
	progress := terminal.NewProgress(os.Stderr, "checked")
	trial.Progress = progress.Add
	result, err := trial.Run(ctx, file.Lines)
	progress.Close()
	if err != nil {
		return err
	}
	result.Warnings = append(result.Warnings, warnings...)
	warn(result.Warnings...)
	result.Warnings = append(result.Warnings, file.Warnings...) // These were printed when the file was opened, so only the result needs them.
	err = show(c.jsonFlag, os.Stdout, result, result.Print)
	if err == nil && c.Strict && result.Refused+len(result.Warnings) > 0 {
		return exitFailures
	}
	return err
}

// inspect lets trial read the deployed tables' keys, and looks at the stream if one is named.
func (c checkCommand) inspect(ctx context.Context, settings deployment.Settings, trial *check.Check) (warnings []string, _ error) {
	d, err := c.connectTo(ctx, settings)
	if err != nil {
		return nil, err
	}
	trial.Deployed = func(ctx context.Context, table string) (item.Schema, error) {
		return apply.Describe(ctx, d.DynamoDB, cmp.Or(table, d.Table), d.Pipeline.Retry)
	}
	if d.Stream == "" {
		return nil, nil
	}
	unordered, err := producer.IgnoresKeys(ctx, kinesis.NewFromConfig(d.AWS), d.Stream)
	if unordered {
		warnings = append(warnings, ignoresKeys)
	}
	return warnings, err
}
