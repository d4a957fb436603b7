package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

const (
	defaultCodeConcurrency = 16
	defaultCodeTimeout     = 10 * time.Second
)

// keysForCode are the keys of the file that still mean something when Go code gives the writes.
var keysForCode = []string{"job", "each", "retry", "guard", "dedupe", "format", "park_after", "rate"}

// Code is a Go function that stands in for the keys that shape writes.
type Code struct {
	// Writes is given a document with its job. Its error is final, unless retry.Again has marked it.
	Writes func(context.Context, record.Document) ([]change.Write, error)
	// Version stands in dead letters where the pipeline's hash would. It may be empty.
	Version string
	// Concurrency is the most calls at once. Zero means the default.
	Concurrency int
}

// WithCode returns a copy whose writes come from code.
func (p *Pipeline) WithCode(code Code) (*Pipeline, error) {
	if len(p.shaped) > 0 {
		return nil, fmt.Errorf("the pipeline file has %s, which a Go transform would ignore; with a Go transform, the file can have only %s",
			strings.Join(p.shaped, ", "), strings.Join(keysForCode, ", "))
	}
	if p.format != format.JSON && p.format != format.Raw {
		return nil, fmt.Errorf("the pipeline file has format: %s, and a Go transform reads the message itself; "+
			"remove format, or use format: raw", p.format)
	}
	code.Concurrency = cmp.Or(code.Concurrency, defaultCodeConcurrency)
	coded := *p
	sum := sha256.Sum256([]byte("code\n" + p.Hash))
	hash := hex.EncodeToString(sum[:8])
	coded.code, coded.Hash = &code, cmp.Or(code.Version, hash)
	return &coded, nil
}

func (c *compiler) shapingKeys() (names []string) {
	for _, child := range childrenOf(c.root) {
		if !slices.Contains(keysForCode, child.name) {
			names = append(names, child.name)
		}
	}
	return names
}

func (c *Code) call(d record.Document, job string) func(context.Context) ([]change.Write, error) {
	d.Job = job
	return func(ctx context.Context) ([]change.Write, error) {
		writes, err := c.Writes(ctx, d)
		switch {
		case err == nil || retry.Marked(err):
			return writes, err
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			// Sluice's own timeout ended the call, so retry it, even though the code did not mark its error.
			return nil, retry.Again(err, 0)
		default:
			return nil, retry.Final(err)
		}
	}
}
