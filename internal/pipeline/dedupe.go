package pipeline

import (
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

func (c *compiler) dedupe(f *dedupeFile) dedupe {
	const defaultWindow = 24 * time.Hour
	if f == nil {
		return dedupe{}
	}
	k, by := key{"dedupe"}, f.By.text
	if by == "" {
		c.fail(k, "needs by, the field that holds a document's id")
	}
	if !strings.Contains(by, "{") {
		by = "{" + by + " | required}"
	}
	d := dedupe{by: c.template(k.child("by"), by), window: c.duration(k.child("for"), f.For, defaultWindow)}
	if paths := d.by.Paths(); len(paths) == 0 {
		c.fail(k.child("by"), "names no field, so every document would repeat the first")
	}
	return d
}

// identity is empty if there is no dedupe.
func (d dedupe) identity(s template.Scope) (string, error) {
	return d.by.Text(s, "dedupe.by")
}
