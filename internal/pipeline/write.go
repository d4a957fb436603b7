package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// writeFile is one write as written, in a route or at the top of the file.
type writeFile struct {
	Table   scalar            `yaml:"table"`
	Write   scalar            `yaml:"write"`
	If      scalar            `yaml:"if"`
	Else    scalar            `yaml:"else"`
	Item    scalar            `yaml:"item"`
	Pick    scalars           `yaml:"pick"`
	Omit    scalars           `yaml:"omit"`
	Set     map[string]scalar `yaml:"set"`
	TTL     *ttlFile          `yaml:"ttl"`
	Version scalar            `yaml:"version"`
	Add     map[string]scalar `yaml:"add"`
	Max     map[string]scalar `yaml:"max"`
	Min     map[string]scalar `yaml:"min"`
	Union   map[string]scalar `yaml:"union"`
}

// write says how a document becomes one write. A nil path is a key that was not given.
type write struct {
	op                   change.Op
	table                string
	ifExists, missFails  bool
	item, version        field.Path
	pick, omit           []field.Path
	set                  []assignment
	ttl                  *expiry
	add, max, min, union []assignment
	// matchingPut is, for a versioned delete, the put that says where its items store their version. It may be nil.
	matchingPut *write
}

// assignment computes one attribute, from a template or as a constant.
type assignment struct {
	name string
	// operation is set, add, max, min or union, and setting is how messages refer to the assignment, such as set.pk.
	operation, setting string
	template           template.Template
	constant           item.Value
	readsReply         bool
}

var errAwaitsReply = errors.New("reads the service's reply, and a table's key must be known before the call")

func (a assignment) value(s template.Scope) (item.Value, error) {
	switch {
	case a.constant != nil:
		return a.constant, nil
	case a.readsReply && s.Reply == nil:
		return nil, fmt.Errorf("%s %w", a.setting, errAwaitsReply)
	default:
		return a.template.Value(s, a.setting)
	}
}

var ops = map[string]change.Op{"put": change.Put, "merge": change.Merge, "delete": change.Delete, "update": change.Update}

func (c *compiler) write(k key, f writeFile) *write {
	w := &write{
		op:       ops[c.choice(k.child("write"), f.Write, "put", "merge", "delete", "update")],
		table:    c.table(k.child("table"), f.Table),
		ifExists: f.If.given() && c.choice(k.child("if"), f.If, "exists") == "exists",
		item:     c.shapingPath(k.child("item"), f.Item),
		version:  c.shapingPath(k.child("version"), f.Version),
		set:      c.assignments(k, "set", f.Set),
		ttl:      c.expiry(k.child("ttl"), f.TTL),
		add:      c.assignments(k, "add", f.Add),
		max:      c.assignments(k, "max", f.Max),
		min:      c.assignments(k, "min", f.Min),
		union:    c.assignments(k, "union", f.Union),
	}
	w.pick, w.omit = c.selection(k.child("pick"), f.Pick, w.item), c.selection(k.child("omit"), f.Omit, w.item)
	if w.op != change.Put || len(k) > 0 {
		c.shapes(k.child("write"), w.op.String())
	}
	if w.ifExists {
		c.shapes(k.child("if"), "exists")
	}
	w.missFails = c.missFails(k.child("else"), f.Else, w)
	if w.pick != nil && w.omit != nil {
		c.fail(k.child("omit"), "cannot go with pick, which leaves out all that it does not name")
	}
	if w.op == change.Update {
		c.checkUpdate(k, w)
	} else if counters := w.counters(); len(counters) > 0 {
		c.fail(k.child(counters[0].operation), "needs write: update")
	}
	return w
}

// missFails compiles else, which says what a write does when its item is not there.
func (c *compiler) missFails(k key, s scalar, w *write) bool {
	fails := c.choice(k, s, "skip", "fail") == "fail"
	switch {
	case s.given() && !w.ifExists:
		c.fail(k, "needs if: exists, because it says what happens when the item is not there")
	case fails && w.op == change.Delete:
		c.fail(k, "fail cannot go with write: delete, which succeeds whether or not its item is there")
	case fails:
		c.shapes(k, "fail")
	}
	return fails
}

func (w *write) counters() []assignment { return slices.Concat(w.add, w.max, w.min, w.union) }

// checkUpdate refuses an update whose sums could not be exact, or that would fail for every document.
func (c *compiler) checkUpdate(k key, w *write) {
	switch {
	case len(w.counters()) == 0:
		c.fail(k.child("write"), "update needs add, max, min or union; write: merge sets fields without them")
	case w.version != nil:
		c.fail(k.child("version"), "cannot go with write: update, because every document's amounts count, in any order")
	case w.ifExists:
		c.fail(k.child("if"), "cannot go with write: update, because its amounts are summed with those of other documents")
	case w.omit != nil, w.item != nil && w.pick == nil:
		c.fail(k.child("write"), "update stores only what it names, so it takes no omit, and item only with pick")
	}
	named := map[string]bool{}
	for _, path := range w.pick {
		named[path[0]] = true
	}
	if w.ttl != nil {
		named[w.ttl.attribute] = true
	}
	for _, a := range slices.Concat(w.set, w.counters()) {
		if named[a.name] {
			c.fail(k.child(a.operation).child(a.name), "is named twice in one update")
		}
		named[a.name] = true
	}
	if len(named) > change.MaxUpdateFields {
		c.fail(k.child("write"), "update names %d attributes, over the limit of %d", len(named), change.MaxUpdateFields)
	}
	for _, a := range w.add {
		if _, isNumber := a.constant.(*types.AttributeValueMemberN); !isNumber && a.template.Lone() == nil {
			c.fail(k.child("add").child(a.name), `needs a number, or one field as in "{total}"`)
		}
	}
}

func (c *compiler) assignments(k key, operation string, f map[string]scalar) (assignments []assignment) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		at, s := k.child(operation).child(name), f[name]
		a := c.assignment(at, s)
		a.name, a.operation, a.setting = c.attributeName(at, name), operation, operation+"."+name
		if !s.given() {
			c.fail(at, "has no value; put quotes around text that starts with #")
		}
		assignments = append(assignments, a)
	}
	return assignments
}

// assignment takes text for a template, and anything else for a constant.
func (c *compiler) assignment(k key, s scalar) assignment {
	c.shapes(k, item.Kind(s.value), s.text)
	if _, isText := s.value.(*types.AttributeValueMemberS); !isText {
		return assignment{constant: s.typed()}
	}
	a := assignment{template: c.parseTemplate(k, s.text)}
	for _, path := range a.template.Paths() {
		if c.hasService && template.InReply(path) {
			a.readsReply, c.readsReply = true, true
		} else {
			c.refers(k, path)
		}
	}
	return a
}

// selection compiles pick or omit, whose paths start at the write's item.
func (c *compiler) selection(k key, f scalars, within field.Path) (paths []field.Path) {
	for _, s := range f {
		path, err := field.ParsePath(s.text)
		if err != nil || len(path) == 0 || slices.ContainsFunc(path[1:], item.IsDigits) {
			c.fail(k, "%q is not a field's name, nor a path through objects such as customer.card", s.text)
			continue
		}
		c.shapes(k, path...)
		c.refers(k, slices.Concat(within, path))
		paths = append(paths, path)
	}
	return paths
}

var (
	envReference = regexp.MustCompile(`\$\{env:[^}]+\}`)
	tableName    = regexp.MustCompile(`^(?:arn:[^/]+:table/)?[-.\w]{3,255}$`)
)

// table hashes the text as written, so that the hash does not depend on where the file is read.
func (c *compiler) table(k key, s scalar) string {
	if !s.given() {
		return ""
	}
	c.shapes(k, s.text)
	name := envReference.ReplaceAllStringFunc(s.text, func(reference string) string {
		variable := reference[len("${env:") : len(reference)-len("}")]
		if os.Getenv(variable) == "" {
			c.fail(k, "the environment variable %s is not set", variable)
		}
		return os.Getenv(variable)
	})
	if !tableName.MatchString(name) {
		c.fail(k, "%q is not a table's name (3 to 255 letters, digits, _, - and .), nor ${env:NAME}", name)
	}
	return name
}
