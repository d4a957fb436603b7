package redrive

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/dlq"
)

// MaxExportedBytes is the longest line of an export: the largest payload twice over, escaped or in base64.
const MaxExportedBytes = 128 << 20

// ErrLeftOut means that a letter cannot be written in an export's format. The others still are.
var ErrLeftOut = errors.New("left out")

// Exported is what an export did.
type Exported struct {
	Exported int `json:"exported"`
	Untouched
	// Warnings name the letters that were left out.
	Warnings []string `json:"warnings"`
}

// Export passes the chosen letters, with their data, to write: those from a file in the order of its lines, and others in
// the order of the stream. They stay in the queue.
func Export(
	ctx context.Context, queue *dlq.Queue, filter Filter, write func(dlq.Letter) error, progress func(int),
) (result Exported, err error) {
	received, err := queue.ReceiveAll(ctx, progress)
	if err != nil {
		return result, err
	}
	defer release(ctx, received, &err)
	if err := received.FindUnseen(ctx, nil); err != nil {
		return result, err
	}
	// Whoever reads the export may be slow, or go away.
	if err := received.GiveBack(ctx); err != nil {
		return result, err
	}
	var letters []*dlq.ReceivedLetter
	letters, result.Untouched = filter.choose(received, received.Letters)
	sortByLine(letters)
	result.Warnings = []string{}
	for _, chosen := range letters {
		letter, err := received.Read(chosen)
		if err != nil {
			return result, err
		}
		if err := queue.Fill(ctx, &letter); ctx.Err() != nil {
			return result, ctx.Err()
		} else if err != nil {
			result.Warnings = append(result.Warnings, "dead letter "+letter.ID+" is left out: "+err.Error())
			continue
		}
		if err := write(letter); errors.Is(err, ErrLeftOut) {
			result.Warnings = append(result.Warnings, "dead letter "+letter.ID+" is "+err.Error())
			continue
		} else if err != nil {
			return result, err
		}
		result.Exported++
	}
	return result, nil
}

// sortByLine sorts each job's letters by their line. Letters with no line stay where they are.
// The documents of one line keep their order. The letters' data stays on disk meanwhile.
func sortByLine(letters []*dlq.ReceivedLetter) {
	byJob := map[string][]*dlq.ReceivedLetter{}
	for _, letter := range letters {
		if letter.Source.Line > 0 {
			byJob[letter.Job] = append(byJob[letter.Job], letter)
		}
	}
	for _, ofJob := range byJob {
		slices.SortStableFunc(ofJob, func(a, b *dlq.ReceivedLetter) int { return cmp.Compare(a.Source.Line, b.Source.Line) })
	}
	for i, letter := range letters {
		if letter.Source.Line > 0 {
			ofJob := byJob[letter.Job]
			letters[i], byJob[letter.Job] = ofJob[0], ofJob[1:]
		}
	}
}
