package jobstatus

import (
	"bytes"
	"compress/flate"
	"context"
	"io"
)

// ahead says which documents just beyond the mark have succeeded. The next commit drops it.
type ahead struct {
	// Notes is deflated.
	Notes  []byte `dynamodbav:"notes"`
	Digest []byte `dynamodbav:"digest"`
}

// NoteAhead stores it in one attempt: without it, those documents are only written again.
func (l *Ledger) NoteAhead(ctx context.Context, notes, digest []byte) error {
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.DefaultCompression) // It fails only for an unknown level.
	_, _ = packer.Write(notes)                                      // A buffer takes everything.
	_ = packer.Close()
	next := &ahead{Notes: packed.Bytes(), Digest: digest}
	if known := l.mark.Ahead; known != nil && bytes.Equal(known.Notes, next.Notes) && bytes.Equal(known.Digest, digest) {
		return nil
	}
	return note(ctx, l, l.table.Retry.Once(), "ahead", next)
}

// Ahead returns what NoteAhead stored since the last commit.
func (l *Ledger) Ahead() (notes, digest []byte) {
	if l.mark.Ahead == nil {
		return nil, nil
	}
	notes, err := io.ReadAll(flate.NewReader(bytes.NewReader(l.mark.Ahead.Notes)))
	if err != nil {
		return nil, nil
	}
	return notes, l.mark.Ahead.Digest
}
