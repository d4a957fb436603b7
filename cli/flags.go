package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/cli/internal/stack"
	"github.com/sluice/sluice/cli/internal/trial"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/redrive"
)

// deploymentFlags name a deployment. A flag wins over the stack, and the stack over a variable.
type deploymentFlags struct {
	userCode
	Stack         string `placeholder:"NAME" group:"Deployment" help:"Read the settings below from this stack's outputs." xor:"outputs"`
	Terraform     string `placeholder:"FILE" group:"Deployment" help:"Or from this copy of terraform output -json; - for stdin." xor:"outputs"`
	Table         string `placeholder:"NAME" group:"Deployment" help:"The target table ($$TABLE_NAME)."`
	StatusTable   string `placeholder:"NAME" group:"Deployment" help:"The status table ($$STATUS_TABLE_NAME)."`
	DlqURL        string `placeholder:"URL" group:"Deployment" name:"dlq-url" help:"The dead-letter queue ($$DLQ_URL)."`
	PayloadBucket string `placeholder:"NAME" group:"Deployment" help:"The bucket ($$PAYLOAD_BUCKET)."`
	Stream        string `placeholder:"NAME" group:"Deployment" help:"The Kinesis stream, by name or ARN ($$STREAM_NAME)."`
	Pipeline      string `placeholder:"FILE" group:"Deployment" help:"The worker's pipeline file ($$PIPELINE_FILE)."`
}

func (f deploymentFlags) settings(ctx context.Context) (deployment.Settings, error) {
	settings := deployment.Settings{
		Table:        f.Table,
		StatusTable:  f.StatusTable,
		QueueURL:     f.DlqURL,
		Bucket:       f.PayloadBucket,
		Stream:       f.Stream,
		PipelineFile: f.Pipeline,
	}
	others, err := f.otherSettings(ctx)
	if err != nil {
		return settings, err
	}
	for _, setting := range deployment.All {
		*setting.Field(&settings) = cmp.Or(*setting.Field(&settings), *setting.Field(&others))
	}
	return settings, settings.ExportVariables()
}

// otherSettings are those that no flag gives.
func (f deploymentFlags) otherSettings(ctx context.Context) (deployment.Settings, error) {
	switch {
	case f.Stack != "":
		return stack.FromCloudFormation(ctx, f.Stack)
	case f.Terraform != "":
		return stack.FromTerraform(f.Terraform)
	default:
		return deployment.FromEnvironment(), nil
	}
}

// connect asks only for the settings that a command needs. The pipeline file is read if it is among them.
func (f deploymentFlags) connect(ctx context.Context, needed ...deployment.Setting) (*deployment.Deployment, error) {
	settings, err := f.settings(ctx)
	if err != nil {
		return nil, err
	}
	return f.connectTo(ctx, settings, needed...)
}

func (f deploymentFlags) connectTo(
	ctx context.Context,
	settings deployment.Settings,
	needed ...deployment.Setting,
) (*deployment.Deployment, error) {
	var required []deployment.Setting
	file := ""
	for _, setting := range needed {
		if setting.Variable == deployment.PipelineFile.Variable {
			file = settings.PipelineFile
		} else {
			required = append(required, setting)
		}
	}
	if err := settings.Require(required...); err != nil {
		return nil, err
	}
	p, err := f.load(file)
	if err != nil {
		return nil, fmt.Errorf("%w; give --pipeline your copy of the worker's pipeline file", err)
	}
	config, err := deployment.LoadAWS(ctx)
	if err != nil {
		return nil, err
	}
	return deployment.New(config, settings, p), nil
}

// embeddedFlags describe the embedded deployment.
type embeddedFlags struct {
	userCode
	Key string `default:"pk,sk" placeholder:"NAME[,NAME]" help:"${embedded_key_help}"`
	trialFlags
	Pipeline   string `env:"PIPELINE_FILE" placeholder:"FILE" help:"The pipeline file."`
	WCU        uint16 `name:"wcu" placeholder:"N" help:"Limit each partition key to N write units a second."`
	Partitions uint16 `placeholder:"N" help:"Make keys share N partitions in every table and index, each limited to --wcu."`
	Shards     *uint8 `placeholder:"N" help:"The stream's shards, up to 100 (default: 4, or 1 to run a pipeline file's transactions)."`
}

const defaultShards = 4

func (f embeddedFlags) setup() (trial.Setup, error) {
	setup := trial.Setup{Shards: defaultShards, PartitionUnits: int(f.WCU), Partitions: int(f.Partitions)}
	var err error
	if f.Shards != nil {
		setup.Shards = int32(*f.Shards)
	}
	if setup.Shards < 1 || setup.Shards > 100 {
		return setup, fmt.Errorf("--shards is %d, and must be from 1 to 100", setup.Shards)
	}
	if f.Partitions > 0 && f.WCU == 0 {
		return setup, errors.New("--partitions needs --wcu, which is each partition's limit")
	}
	setup.Keys, err = f.keys(f.Key)
	if err != nil {
		return setup, err
	}
	setup.Pipeline, err = f.load(f.Pipeline)
	if err == nil {
		setup.Pipeline, err = f.stub(setup.Pipeline)
	}
	return setup, err
}

// filterFlags choose dead letters.
type filterFlags struct {
	Job    string   `placeholder:"ID" help:"Only this job's dead letters."`
	Reason string   `enum:",invalid,rejected,exhausted" default:"" placeholder:"R" help:"${reason_help}"`
	Cause  string   `placeholder:"ID" help:"Only those of one cause, by the id that sluice report gives it."`
	ID     []string `name:"id" placeholder:"ID" help:"Only the dead letters with these ids."`
	periodFlags
}

func (f filterFlags) Validate() error {
	_, err := f.period()
	return err
}

func (f filterFlags) filter() redrive.Filter {
	arrived, _ := f.period() // Validate has checked it.
	return redrive.Filter{Job: f.Job, Reason: f.Reason, Cause: f.Cause, IDs: f.ID, Arrived: arrived}
}
