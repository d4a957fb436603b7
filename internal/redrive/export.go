package redrive

import (
	"context"
	"errors"
	"io"

	"github.com/sluice/sluice/internal/dlq"
)

// MaxExportedBytes is the longest line of an export: the largest payload twice over, escaped or in base64.
const MaxExportedBytes = 128 << 20

// Exported is what an export did.
type Exported struct {
	Exported int `json:"exported"`
	Untouched
	// Warnings name the letters whose data could not be read from the bucket.
	Warnings []string `json:"warnings"`
}

// Export writes the chosen letters as editable JSON Lines, in the order of the stream. They stay in the queue.
func Export(ctx context.Context, queue *dlq.Queue, filter Filter, out io.Writer, progress func(int)) (result Exported, err error) {
	held, err := queue.Hold(ctx, progress)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, held.Release(ctx)) }()
	var letters []*dlq.HeldLetter
	letters, result.Untouched = filter.choose(held, held.Letters)
	result.Warnings = []string{}
	for _, chosen := range letters {
		letter, err := held.Read(chosen)
		if err != nil {
			return result, err
		}
		if err := queue.Fill(ctx, &letter); ctx.Err() != nil {
			return result, ctx.Err()
		} else if err != nil {
			result.Warnings = append(result.Warnings, "dead letter "+letter.ID+" is left out: "+err.Error())
			continue
		}
		line, err := letter.Editable()
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		if err != nil {
			return result, err
		}
		result.Exported++
	}
	return result, nil
}
