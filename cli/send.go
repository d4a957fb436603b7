package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/alecthomas/kong"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
)

type sendCommand struct {
	inputFlags
	Job          string       `required:"" placeholder:"ID" help:"The job's id: any text of up to 256 bytes."`
	PartitionKey string       `placeholder:"PATH" help:"The field that picks a record's shard, in place of the item's key."`
	NoAggregate  bool         `help:"Put one Kinesis record for each record, for streams whose other readers cannot unpack KPL aggregates."`
	Reuse        bool         `help:"Add to a job that exists."`
	Resume       bool         `help:"Continue the job's send where it was cut short, with the same file and flags."`
	Rate         documentRate `placeholder:"N" help:"Send at most N documents a second, over all shards (default: 0, no limit)."`
	jsonFlag
	deploymentFlags
}

// documentRate is in documents a second.
type documentRate int

func (r *documentRate) Decode(flag *kong.DecodeContext) error {
	// Pop takes any word, so that a negative number is refused here and not taken for a flag.
	given := flag.Scan.Pop()
	perSecond, err := strconv.ParseUint(given.String(), 10, 31)
	if err != nil {
		return errors.New("give a whole number of documents a second, such as 500, or 0 for no limit")
	}
	*r = documentRate(perSecond)
	return nil
}

func (sendCommand) Help() string {
	return `Declares the job's total once all is sent. Malformed lines are sent too, and become failures of the job.
With --resume, the command is safe to repeat until it succeeds. --rate leaves room for the table's other users,
and may change when a send is resumed.

Example:

  sluice send orders.jsonl.gz --job orders-2026-12 --rate 500 --stack sluice`
}

func (c sendCommand) Run(ctx context.Context) error {
	if err := record.CheckJob(c.Job); err != nil {
		return err
	}
	sender, p, err := c.sender(ctx)
	if err != nil {
		return err
	}
	lines, err := c.read(ctx, sender, p)
	if err != nil {
		return err
	}
	progress := terminal.NewProgress(os.Stderr, "sent")
	sender.Progress, sender.Warn = progress.Add, func(warning string) { warn(warning) }
	result, err := sender.Send(ctx, lines)
	progress.Close()
	if err != nil {
		if result.Sent > 0 {
			stderr().Line("Stopped after %s, with no total declared. %s", terminal.Some(result.SentBefore+result.Sent, "record"), howToGoOn(sender))
		}
		return err
	}
	if result.Malformed > 0 {
		warn(fmt.Sprintf("%s will fail as malformed; sluice report gives their line numbers", terminal.Some(result.Malformed, "record")))
	}
	if result.Unkeyed > 0 && !sender.Unordered { // A stream that ignores partition keys spreads these records too.
		warn(c.whyOneShard(sender, result.Unkeyed))
	}
	return show(c.jsonFlag, os.Stdout, result, func(page *terminal.Page) {
		if result.SentBefore > 0 {
			page.Line("Left out %s, sent before.", terminal.Some(result.SentBefore, "record"))
		}
		page.Line("Sent %s as job %s. Follow it with: sluice status --wait %s",
			terminal.Some(result.Sent, "record"), c.Job, terminal.Quote(c.Job))
	})
}

func howToGoOn(sender *producer.Sender) string {
	if obstacle := sender.Unresumable(); obstacle != nil {
		return fmt.Sprintf("It cannot be resumed: %v. If you send the file again under a new job id, "+
			"the records that did arrive are written again, and added to counters twice.", obstacle)
	}
	return "Run the same command with --resume to send the rest."
}

// read opens the file, and tells the sender of it.
func (c sendCommand) read(ctx context.Context, sender *producer.Sender, p *pipeline.Pipeline) (record.Lines, error) {
	source, err := input.Locate(ctx, c.File)
	if err != nil {
		return nil, err
	}
	sender.Fingerprint.File, err = source.Digest()
	if err != nil {
		return nil, err
	}
	file, err := source.Open(ctx, c.opener(p), record.MaxLineBytes, warn)
	sender.Sheet = file.Sheet
	return file.Lines, err
}

// digest covers everything, other than the file, that decides what is put on the stream.
func (c sendCommand) digest(d *deployment.Deployment) (string, error) {
	text, err := json.Marshal(struct {
		input.Options
		Stream, PartitionKey, Pipeline string
		Base64                         bool
	}{c.Options, d.Stream, c.PartitionKey, d.Pipeline.Hash, c.Base64}, json.OmitZeroStructFields(true))
	return fmt.Sprintf("%x", sha256.Sum256(text)), err
}

// whyOneShard is the warning for records that were sent with no partition key of their own.
func (c sendCommand) whyOneShard(sender *producer.Sender, records int64) string {
	some := terminal.Some(records, "record")
	if c.PartitionKey != "" {
		return some + " had no text or number in the field " + c.PartitionKey + ", which --partition-key names, and went to one shard"
	}
	if traits := sender.Transform.Traits(); traits.Expands || traits.Spreads {
		return some + " went to one shard, to keep them in order, because the pipeline can write several items for one record. " +
			"If only records with the same value in some field must stay in order, spread them with --partition-key FIELD"
	}
	return some + " gave no partition key and went to one shard. They may be invalid or match no route, which " +
		"sluice check shows. Otherwise, to spread them, give --partition-key, or --pipeline if that computes the key"
}

func (c sendCommand) sender(ctx context.Context) (*producer.Sender, *pipeline.Pipeline, error) {
	needed := []deployment.Setting{deployment.Stream, deployment.StatusTable, deployment.PipelineFile}
	if c.PartitionKey == "" {
		needed = append(needed, deployment.Table)
	}
	d, err := c.connect(ctx, needed...)
	if err != nil {
		return nil, nil, err
	}
	sender := &producer.Sender{
		Client: kinesis.NewFromConfig(d.AWS),
		Stream: d.Stream,
		Status: d.Status(),
		Job:    c.Job,
		Reuse:  c.Reuse,
		Resume: c.Resume,
		Plain:  c.NoAggregate,
		Rate:   int(c.Rate),
	}
	sender.Fingerprint.Settings, err = c.digest(d)
	if err != nil {
		return nil, nil, err
	}
	var schema item.Schema
	if c.PartitionKey == "" {
		schema, err = d.Schema(ctx)
	} else {
		sender.PartitionKey, err = field.ParsePath(c.PartitionKey)
	}
	if err != nil {
		return nil, nil, err
	}
	sender.Transform, sender.Schema = d.Pipeline, schema
	sender.Unordered, err = producer.IgnoresKeys(ctx, sender.Client, d.Stream)
	if sender.Unordered {
		warn(ignoresKeys)
	}
	return sender, d.Pipeline, err
}
