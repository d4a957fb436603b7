package pipeline

import (
	"cmp"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/pipeline/template"
)

type dedupeFile struct {
	By  scalar `yaml:"by"`
	For scalar `yaml:"for"`
}

// dedupe says how a producer's repeats are known. It is not in the hash: it shapes no item.
type dedupe struct {
	by     template.Template
	window time.Duration
}

// dedupe compiles the setting. With tracks it needs no by, and is on even if it is not given, because a change has an id of its own.
func (c *compiler) dedupe(f *dedupeFile, tracks bool) dedupe {
	const defaultWindow = 24 * time.Hour
	if f == nil && !tracks {
		return dedupe{}
	}
	f = cmp.Or(f, &dedupeFile{})
	k, by := key{"dedupe"}, f.By.text
	d := dedupe{window: c.duration(k.child("for"), f.For, defaultWindow)}
	if by == "" {
		if !tracks {
			c.fail(k, "needs by, the field that contains a document's id")
		}
		return d
	}
	if !strings.Contains(by, "{") {
		by = "{" + by + " | required}"
	}
	d.by = c.template(k.child("by"), by)
	if paths := d.by.Paths(); len(paths) == 0 {
		c.fail(k.child("by"), "names no field, so every document would repeat the first")
	}
	return d
}

// identity is the id that dedupe gives a document, or empty. A change that moves a tracked total always has one,
// because its source may send it twice.
func (p *Pipeline) identity(r *reading, movesTotals bool) (string, error) {
	id, err := p.dedupe.by.Text(r.Scope, "dedupe.by")
	if err != nil || id != "" || !movesTotals {
		return id, err
	}
	row, err := p.unconverted(r)
	if err != nil {
		return "", err
	}
	return p.format.Identity(row)
}
