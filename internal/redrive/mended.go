package redrive

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/dlq"
)

// readMended reads the whole file before anything is applied, so that a slip of the editor costs nothing.
func (p *pass) readMended() (map[string]*dlq.ReceivedLetter, error) {
	mended := map[string]*dlq.ReceivedLetter{}
	p.originals = map[string]dlq.ReceivedLetter{}
	for line, err := range p.Mended {
		if err != nil {
			return nil, err
		}
		letter, err := dlq.ParseEditable(line.Data)
		if line.Refusal != "" {
			err = errors.New(line.Refusal)
		}
		if err != nil {
			return nil, fmt.Errorf("nothing was redriven, because of line %d: %w", line.Number, err)
		}
		if original := p.received.Letters[letter.ID]; original != nil && mended[letter.ID] == nil {
			p.originals[letter.ID] = *original
		}
		mended[letter.ID], err = p.received.Replace(letter)
		if err != nil {
			return nil, err
		}
	}
	return mended, nil
}

// isEdited reports whether a letter that is about to be applied has other bytes than the queue's. A mended letter whose
// original cannot be read may have, so it counts as edited.
func (p *pass) isEdited(ctx context.Context, letter dlq.Letter) bool {
	if p.Mended == nil {
		return false
	}
	received, inQueue := p.originals[letter.ID]
	if !inQueue {
		return true
	}
	original, err := p.received.Read(&received)
	if err == nil {
		err = p.Worker.Queue.Fill(ctx, &original)
	}
	return err != nil || !bytes.Equal(letter.Data, original.Data) || !bytes.Equal(letter.Parent, original.Parent)
}
