package pipeline

import (
	"os"
	"regexp"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// writeFile is one write as written, in a route or at the top of the file.
type writeFile struct {
	When     ruleFile               `yaml:"when"`
	Table    scalar                 `yaml:"table"`
	Write    scalar                 `yaml:"write"`
	OnDelete scalar                 `yaml:"on_delete"`
	If       conditionFile          `yaml:"if"`
	Else     scalar                 `yaml:"else"`
	Item     scalar                 `yaml:"item"`
	Pick     scalars                `yaml:"pick"`
	Omit     scalars                `yaml:"omit"`
	Set      map[string]scalar      `yaml:"set"`
	Remove   scalars                `yaml:"remove"`
	Once     map[string]scalar      `yaml:"once"`
	Append   map[string]elementFile `yaml:"append"`
	Keep     scalar                 `yaml:"keep"`
	Deep     scalar                 `yaml:"deep"`
	TTL      *ttlFile               `yaml:"ttl"`
	Version  scalar                 `yaml:"version"`
	Add      map[string]scalar      `yaml:"add"`
	Max      map[string]scalar      `yaml:"max"`
	Min      map[string]scalar      `yaml:"min"`
	Union    map[string]scalar      `yaml:"union"`
	Track    scalar                 `yaml:"track"`
}

// write says how a document becomes one write. A nil path is a key that was not given.
type write struct {
	// key leads to the write in the file.
	key               key
	place             place
	when              *rule // nil takes every document of the route
	op                change.Op
	table             string
	onDelete          deleteAction
	condition         condition
	item, version     field.Path
	pick, omit        []field.Path
	set, once, append []assignment
	remove            []string
	// keep is zero for a list of any length.
	keep                 int
	deep                 bool
	ttl                  *expiry
	add, max, min, union []assignment
	track                bool
	// references are the paths that its templates and selections read.
	references []reference

	// The other fields depend on the rest of the file: see link.

	gate gate
	// skipsDeletesUnasked marks an update that leaves deleted rows out only because that is the default.
	skipsDeletesUnasked bool
	// mayShareItem marks a put or a merge with if: exists or if: absent, and no on_delete. Its item may be another row's.
	mayShareItem bool
	// byAttribute says that its version is compared with that of each stored attribute.
	byAttribute bool
	// matchingPut is, for a versioned delete, the put or merge that says where its items store their version. It may be nil.
	matchingPut *write
	// deciders are, with track, all the paths that decide which amounts a row has on which item.
	deciders []reference
}

var ops = map[string]change.Op{"put": change.Put, "merge": change.Merge, "delete": change.Delete, "update": change.Update}

// write compiles one write. version is the one beside routes, which goes to each write that has none, except to updates.
func (c *compiler) write(k key, f writeFile, version field.Path) (w *write) {
	references := c.referencesOf(func() { w = c.writeSettings(k, f) })
	w.references = references
	if w.version == nil && w.op != change.Update {
		w.version = version
	}
	c.checkWrite(w)
	return w
}

func (c *compiler) writeSettings(k key, f writeFile) *write {
	// No longer list fits in an item.
	const mostKept = item.MaxBytes / 2
	w := &write{
		key:      k,
		place:    c.place(k.child("write")),
		when:     c.rule(k.child("when"), f.When),
		op:       ops[c.choice(k.child("write"), f.Write, "put", "merge", "delete", "update")],
		table:    c.table(k.child("table"), f.Table),
		onDelete: c.onDelete(k.child("on_delete"), f.OnDelete),
		item:     c.shapingPath(k.child("item"), f.Item),
		version:  c.shapingPath(k.child("version"), f.Version),
		set:      c.assignments(k, "set", f.Set),
		remove:   c.removals(k.child("remove"), f.Remove),
		once:     c.assignments(k, "once", f.Once),
		append:   c.elements(k, f.Append),
		keep:     c.count(k.child("keep"), f.Keep, 0, mostKept),
		deep:     c.shapingFlag(k.child("deep"), f.Deep),
		ttl:      c.expiry(k.child("ttl"), f.TTL),
		add:      c.assignments(k, "add", f.Add),
		max:      c.assignments(k, "max", f.Max),
		min:      c.assignments(k, "min", f.Min),
		union:    c.assignments(k, "union", f.Union),
		track:    c.shapingFlag(k.child("track"), f.Track),
	}
	w.pick, w.omit = c.selection(k.child("pick"), f.Pick, w.item), c.selection(k.child("omit"), f.Omit, w.item)
	w.condition = c.condition(k, f, w.op)
	if w.op != change.Put || len(k) > 0 {
		c.shapes(k.child("write"), w.op.String())
	}
	if w.keep > 0 {
		c.shapes(k.child("keep"), strconv.Itoa(w.keep))
	}
	return w
}

func (w *write) counters() []assignment { return slices.Concat(w.add, w.max, w.min, w.union) }

// removals compiles remove.
func (c *compiler) removals(k key, f scalars) []string {
	names := c.topLevelNames(k, f, `a top-level attribute; a name with a dot in it goes in brackets, as in "[a.b]"`)
	for _, name := range names {
		c.attributeName(k, name)
	}
	return distinct(names)
}

// topLevelNames compiles names that are written as paths are, so that a.b is not silently taken for one name.
// wanted completes the error "… is not".
func (c *compiler) topLevelNames(k key, f scalars, wanted string) (names []string) {
	for _, s := range f {
		path, err := field.ParsePath(s.text)
		if err != nil || len(path) != 1 {
			c.fail(k, "%q is not %s", s.text, wanted)
			continue
		}
		c.shapes(k, path[0])
		names = append(names, path[0])
	}
	return names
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
