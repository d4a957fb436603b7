package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/stream"
)

type checkCommand struct {
	File string `arg:"" optional:"" help:"${file_help} Without one, give --since."`
	recordFlags
	streamFlags
	Key string `placeholder:"NAME[,NAME]" help:"${check_key_help}"`
	trialFlags
	Show   uint16 `default:"3" help:"How many writes to show."`
	Strict bool   `help:"Exit with 3 if there is a warning, or a document is refused."`
	jsonFlag
	forecastFlags
	deploymentFlags
}

// trialFlags stand in for what a pipeline needs of a deployment, beside its own table's key.
type trialFlags struct {
	TableKey   []string `sep:"none" placeholder:"TABLE=NAME[,NAME]" help:"${table_key_help}"`
	Index      []string `placeholder:"NAME" help:"${index_help}"`
	TableIndex []string `sep:"none" placeholder:"TABLE=NAME" help:"Give another table indexes, as --index does. It can be repeated."`
	itemFlags
	ServiceReply string `placeholder:"JSON" help:"Use this as the service's reply to every document, and do not call the service."`
}

func (f trialFlags) keys(own string) (check.Keys, error) {
	keys, err := check.ParseKeys(own, f.TableKey)
	if err != nil {
		return nil, err
	}
	return keys, keys.AddIndexes(f.Index, f.TableIndex)
}

// indexesDeployedTable reports whether an index is given for a table whose key is not.
func (f trialFlags) indexesDeployedTable() bool {
	lacksKey := func(index string) bool {
		table, _, _ := strings.Cut(index, "=")
		return !slices.ContainsFunc(f.TableKey, func(key string) bool { return strings.HasPrefix(key, table+"=") })
	}
	return len(f.Index) > 0 || slices.ContainsFunc(f.TableIndex, lacksKey)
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
	return `Shows what the pipeline would write for each record, and which documents would become dead letters.
It writes nothing, and never calls the pipeline's service. With --since in place of a file, it reads the stream's own records.

With --stack or --table, it checks against the real table's key and indexes. It reads none of that table's items:
a transaction sees only the items of --items, and what earlier documents wrote.

With --rate, it also forecasts a month's write units and invocations, and says whether a longer batching window would cost less.

It exits with 0 even if documents are refused, unless you give --strict.

Example:

  sluice check orders.jsonl --pipeline pipeline/pipeline.yaml
  sluice check orders.jsonl --pipeline pipeline/pipeline.yaml --rate 10
  sluice check --since 10m --pipeline pipeline/new.yaml --stack sluice`
}

const ignoresKeys = "the stream's record distribution is AUTO, which ignores partition keys, " +
	"so an older record can overwrite a newer one; name a version in the pipeline"

func (c checkCommand) Validate() error {
	if hasRange := !c.Since.at.IsZero() || !c.Until.at.IsZero(); hasRange == (c.File != "") {
		return errors.New("give either a file, or --since to read the stream")
	}
	return c.validateForecast()
}

// open gives the file's records, or the stream's.
func (c checkCommand) open(ctx context.Context, settings deployment.Settings, p *pipeline.Pipeline) (input.File, error) {
	if c.File != "" {
		return inputFlags{c.File, c.recordFlags}.openForTrial(ctx, p)
	}
	period, err := c.period()
	if err != nil {
		return input.File{}, err
	}
	d, err := c.connectTo(ctx, settings, deployment.Stream)
	if err != nil {
		return input.File{}, err
	}
	records, err := stream.Open(ctx, kinesis.NewFromConfig(d.AWS), d.Stream, float64(c.ReadLimit))
	if err != nil {
		return input.File{}, err
	}
	file := input.File{Lines: records.Lines(ctx, period)}
	if gap := records.Gap(period.Since); gap != "" {
		file.Warnings = []string{gap}
	}
	warn(file.Warnings...)
	return file, nil
}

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
	trial.Keys, err = c.keys(cmp.Or(c.Key, "pk,sk"))
	if err != nil {
		return err
	}
	var warnings []string
	if c.inspects(settings) {
		warnings, err = c.inspect(ctx, settings, &trial)
		if err != nil {
			return err
		}
	}
	if c.Rate > 0 {
		trial.Traffic, err = c.traffic(ctx, settings)
		if err != nil {
			return err
		}
	}
	var itemWarnings []string
	trial.Items, itemWarnings, err = c.readItems(ctx, c.File, trial.Keys)
	if err != nil {
		return err
	}
	file, err := c.open(ctx, settings, trial.Pipeline)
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
	// These were printed when the files were opened, so only the result needs them.
	result.Warnings = append(result.Warnings, slices.Concat(itemWarnings, file.Warnings)...)
	err = show(c.jsonFlag, os.Stdout, result, result.Print)
	if err == nil && c.Strict && result.Refused+len(result.Warnings) > 0 {
		return exitFailures
	}
	return err
}

// inspects reports whether the tables' keys come from a deployment.
func (c checkCommand) inspects(settings deployment.Settings) bool {
	return c.Key == "" && settings.Table != ""
}

// inspect lets trial read the deployed tables' keys, and looks at the stream if one is named.
func (c checkCommand) inspect(ctx context.Context, settings deployment.Settings, trial *check.Check) (warnings []string, _ error) {
	if c.indexesDeployedTable() {
		return nil, errors.New("a deployed table has its own indexes: to try others, give its key too, with --key or --table-key")
	}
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
