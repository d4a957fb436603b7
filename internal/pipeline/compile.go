package pipeline

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/goccy/go-yaml/ast"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/pipeline/template"
	"github.com/sluice/sluice/internal/pipeline/timestamp"
	"github.com/sluice/sluice/internal/retry"
)

// compiler checks a file's values. It keeps the first error, and the settings that the hash covers.
type compiler struct {
	root              ast.Node
	dir               string
	guard, hasService bool
	err               error
	shape             []string
	// references are the paths that settings read.
	references []reference
	// readsElement says that some path is a lone dot, and readsReply that one leads into the service's reply.
	readsElement, readsReply bool
}

const defaultParkAfter = 2 * time.Second

// key leads to a setting: {"ttl", "after"} is ttl.after.
type key []string

func (k key) child(name string) key { return append(slices.Clone(k), name) }

func (c *compiler) compile(f file) (*Pipeline, error) {
	c.guard = c.choice(key{"guard"}, f.Guard, "true", "false") == "true"
	if !c.guard {
		c.shapes(key{"guard"}, "false")
	}
	c.hasService = f.Service != nil
	p := &Pipeline{
		format:      c.format(f.Format),
		each:        c.each(f.Each),
		job:         field.Path{"jobId"},
		conversions: c.conversions(f.Parse, f.Types),
		skipWhen:    c.rule(key{"skip_when"}, f.SkipWhen),
		deleteWhen:  c.rule(key{"delete_when"}, f.DeleteWhen),
		schema:      c.schema(f.Schema),
		routes:      c.routes(f),
		unmatched:   errUnmatched,
		Guard:       c.guard,
		Retry:       c.policy(key{"retry"}, f.Retry, retry.ForAWS()),
		rate:        c.rate(key{"rate"}, f.Rate, "write units"),
		shaped:      c.shapingKeys(),
		codeTimeout: c.duration(key{"retry", "timeout"}, f.Retry.Timeout, defaultCodeTimeout),
		lastParent:  new(atomic.Pointer[parent]),
	}
	p.cells, p.immutable = c.cells(f, p.format), c.topLevelNames(key{"immutable"}, f.Immutable, "a column's name")
	c.link(p)
	p.dedupe = c.dedupe(f.Dedupe, p.tracks)
	p.service = c.service(f.Service, p.Retry.Hold)
	if f.ParkAfter.text != "off" {
		p.parkAfter = c.duration(key{"park_after"}, f.ParkAfter, defaultParkAfter)
	}
	if p.format != format.JSON {
		c.shapes(key{"format"}, string(p.format))
	}
	if f.Job.given() {
		p.job = c.path(key{"job"}, f.Job.text)
		c.refers(key{"job"}, p.job)
	}
	if c.choice(key{"unmatched"}, f.Unmatched, "invalid", "skip") == "skip" {
		p.unmatched = errUnmatchedSkipped
		c.shapes(key{"unmatched"}, "skip")
	}
	p.references, p.readsElement = c.references, c.readsElement
	c.checkPipeline(p)
	if c.err != nil {
		return nil, c.err
	}
	slices.Sort(c.shape)
	sum := sha256.Sum256([]byte(strings.Join(c.shape, "\n")))
	p.Hash = hex.EncodeToString(sum[:8])
	return p, nil
}

func (c *compiler) format(s scalar) format.Format {
	var names []string
	for _, f := range []format.Format{format.JSON, format.DynamoDB, format.Debezium, format.DMS, format.CSV, format.TSV, format.Raw} {
		names = append(names, string(f))
	}
	return format.Format(c.choice(key{"format"}, s, names...))
}

func (c *compiler) each(s scalar) field.Path {
	if !s.given() {
		return nil
	}
	path, err := field.ParsePath(s.text)
	if err != nil || len(path) == 0 {
		c.fail(key{"each"}, "%q is not a path to an array, such as detail.items; a record that is an array of objects needs no each", s.text)
	}
	c.shapes(key{"each"}, path...)
	return path
}

// link settles what a write does that depends on other writes, or on settings outside it.
func (c *compiler) link(p *Pipeline) {
	if c.err != nil {
		return // A setting that has failed may be only half compiled.
	}
	for _, r := range p.routes {
		p.writes = append(p.writes, r.writes...)
	}
	p.setGates()
	p.versionByAttribute()
	matchDeletes(p.writes)
	for _, r := range p.routes {
		for _, w := range r.writes {
			if w.track {
				c.linkTracked(p, w)
			}
			c.settleOnDelete(p, r, w)
		}
	}
	p.tracks = slices.ContainsFunc(p.writes, isTracked)
}

func (c *compiler) fail(k key, message string, arguments ...any) {
	c.failAt(c.place(k), message, arguments...)
}

func (c *compiler) failAt(at place, message string, arguments ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("line %d: %s: %s", at.line, at.key, fmt.Sprintf(message, arguments...))
	}
}

func (c *compiler) place(k key) place {
	return place{key: strings.Join(k, "."), line: lineOf(c.root, k)}
}

// refers notes that a setting reads a path, so that a survey can tell if no document has it.
func (c *compiler) refers(k key, paths ...field.Path) {
	for _, path := range paths {
		c.readsBeforeCall(k, path)
		c.references = append(c.references, reference{c.place(k), path})
	}
}

func (c *compiler) readsBeforeCall(k key, path field.Path) {
	c.readsElement = c.readsElement || len(path) == 0
	if c.hasService && template.InReply(path) {
		c.fail(k, "cannot read %s: only set, once, append, add, max, min and union are computed after the call", template.ReplyRoot)
	}
}

// referencesOf runs compile, and returns the references that it notes, without adding them to the file's own.
// A survey looks a write's references up only in the documents that reach the write.
func (c *compiler) referencesOf(compile func()) []reference {
	outer := c.references
	defer func() { c.references = outer }()
	c.references = nil
	compile()
	return c.references
}

// shapes adds a setting to the hash. Defaults are left out, so that new keys do not change old hashes.
func (c *compiler) shapes(k key, values ...string) {
	c.shape = append(c.shape, fmt.Sprintf("%q=%q", k, values))
}

func (c *compiler) path(k key, text string) field.Path {
	path, err := field.ParsePath(text)
	if err != nil {
		c.fail(k, "%v", err)
	}
	return path
}

func (c *compiler) shapingPath(k key, s scalar) field.Path {
	if !s.given() {
		return nil
	}
	path := c.path(k, s.text)
	c.shapes(k, path...)
	c.refers(k, path)
	return path
}

// shapingFlag compiles a setting that is false by default.
func (c *compiler) shapingFlag(k key, s scalar) bool {
	set := c.choice(k, s, "false", "true") == "true"
	if set {
		c.shapes(k, "true")
	}
	return set
}

// choice returns one of options, whatever its case. The first is the default.
func (c *compiler) choice(k key, s scalar, options ...string) string {
	at := slices.IndexFunc(options, func(option string) bool { return !s.given() || strings.EqualFold(option, s.text) })
	if at < 0 {
		c.fail(k, "%q is not one of %s", s.text, strings.Join(options, ", "))
		return ""
	}
	return options[at]
}

func (c *compiler) count(k key, s scalar, fallback, most int) int {
	if !s.given() {
		return fallback
	}
	n, err := strconv.Atoi(s.text)
	if err != nil || n < 1 || n > most {
		c.fail(k, "%q is not a whole number from 1 to %d", s.text, most)
	}
	return n
}

func (c *compiler) duration(k key, s scalar, fallback time.Duration) time.Duration {
	if !s.given() {
		return fallback
	}
	d, err := timestamp.ParseDuration(s.text)
	if err != nil || d <= 0 {
		c.fail(k, "%q is not a duration above zero, such as 50ms, 5s, 12h or 30d", s.text)
	}
	return d
}

func (c *compiler) attributeName(k key, name string) string {
	if name == "" || item.IsReserved(name) {
		c.fail(k, "needs an attribute name that does not start with %s", item.ReservedPrefix)
	}
	return name
}

// template compiles a template that is filled before the service is called.
func (c *compiler) template(k key, text string) template.Template {
	parsed := c.parseTemplate(k, text)
	c.refers(k, parsed.Paths()...)
	return parsed
}

func (c *compiler) parseTemplate(k key, text string) template.Template {
	parsed, err := template.Parse(text)
	if err != nil {
		c.fail(k, "%v", err)
	}
	return parsed
}

func (c *compiler) policy(k key, f retryFile, p retry.Policy) retry.Policy {
	const mostAttempts, mostMultiplier = 100, 100
	p.Attempts = c.count(k.child("attempts"), f.Attempts, p.Attempts, mostAttempts)
	p.Base = c.duration(k.child("base"), f.Base, p.Base)
	p.Cap = c.duration(k.child("cap"), f.Cap, max(p.Cap, p.Base))
	p.Timeout = c.duration(k.child("timeout"), f.Timeout, p.Timeout)
	if zero, err := timestamp.ParseDuration(f.Hold.text); err == nil && zero == 0 {
		p.Hold = 0
	} else {
		p.Hold = c.duration(k.child("hold"), f.Hold, p.Hold)
	}
	if f.Base.given() && p.Cap < p.Base {
		c.fail(k.child("cap"), "must not be less than retry.base")
	}
	if f.Jitter.given() {
		p.Jitter = retry.Jitter(c.choice(k.child("jitter"), f.Jitter, string(retry.Full), string(retry.Proportional)))
	}
	if f.Multiplier.given() {
		var err error
		p.Multiplier, err = strconv.ParseFloat(f.Multiplier.text, 64)
		if inRange := p.Multiplier >= 1 && p.Multiplier <= mostMultiplier; err != nil || !inRange {
			c.fail(k.child("multiplier"), "%q is not a number from 1 to %d", f.Multiplier.text, mostMultiplier)
		}
	}
	return p
}
