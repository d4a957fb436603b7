package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
	"github.com/sluice/sluice/internal/transform"
)

type routeFile struct {
	When   ruleFile    `yaml:"when"`
	Writes []writeFile `yaml:"writes"`
}

// route is the writes of the documents that it matches.
type route struct {
	when   *rule // nil matches every document
	writes []*write
	// references are the paths that its writes read.
	references []reference
}

var (
	errUnmatched = errors.New("no route matches the document; unmatched: skip lets such documents pass")
	// errUnmatchedSkipped takes the place of errUnmatched under unmatched: skip.
	errUnmatchedSkipped = fmt.Errorf("%w: no route matches the document", errSkipped)
)

// routeOf returns the first route that matches, or nil.
func (p *Pipeline) routeOf(s template.Scope) *route {
	for _, r := range p.routes {
		if r.when == nil || r.when.matches(s) {
			return r
		}
	}
	return nil
}

func (c *compiler) routes(f file) (routes []*route) {
	if f.Routes == nil {
		if f.Unmatched.given() {
			c.fail(key{"unmatched"}, "needs routes")
		}
		r := &route{}
		r.references = c.referencesOf(func() { r.writes = []*write{c.write(nil, f.Only)} })
		c.checkGuard(nil, r.writes[0])
		return []*route{r}
	}
	c.checkBesideRoutes(f)
	version := c.shapingPath(key{"version"}, f.Only.Version)
	for i, written := range f.Routes {
		k := key{"routes", strconv.Itoa(i)}
		if i > 0 && routes[i-1].when == nil {
			c.fail(k, "is never reached: the route before it has no when, and takes every document")
		}
		r := &route{when: c.rule(k.child("when"), written.When)}
		r.references = c.referencesOf(func() { r.writes = c.writes(k.child("writes"), written.Writes, version) })
		routes = append(routes, r)
	}
	matchDeletes(routes)
	return routes
}

func (c *compiler) checkBesideRoutes(f file) {
	shared := f.Only
	shared.Version = scalar{}
	for setting, value := range reflect.ValueOf(shared).Fields() {
		if !value.IsZero() {
			c.fail(key{setting.Tag.Get("yaml")}, "cannot stand beside routes: give it to each write that needs it")
		}
	}
	if f.DeleteWhen != nil {
		c.fail(key{"delete_when"}, "cannot stand beside routes: add a route with write: delete")
	}
	if len(f.Routes) == 0 {
		c.fail(key{"routes"}, "needs at least one route")
	}
}

// writes compiles a route's list. The file's own version goes to each write that has none, except to updates.
func (c *compiler) writes(k key, f []writeFile, version field.Path) (writes []*write) {
	if f == nil {
		c.fail(k, "is missing; writes: [] skips the route's documents")
	}
	if len(f) > transform.MaxWrites {
		c.fail(k, "has %d writes, over the limit of %d", len(f), transform.MaxWrites)
	}
	c.shapes(k, strconv.Itoa(len(f)))
	for i, written := range f {
		at := k.child(strconv.Itoa(i))
		w := c.write(at, written)
		if w.version == nil && w.op != change.Update {
			w.version = version
		}
		c.checkGuard(at, w)
		writes = append(writes, w)
	}
	return writes
}

// checkGuard refuses a write that the guard, or the lack of one, cannot keep in order.
func (c *compiler) checkGuard(k key, w *write) {
	switch {
	case w.op == change.Merge && w.version != nil:
		c.fail(k.child("version"), "cannot go with write: merge, "+
			"because the fields of a lower version that comes late could be neither applied nor dropped")
	case c.guard:
	case w.version != nil:
		c.fail(k.child("version"), "cannot go with guard: false, because versions are compared by the guard")
	case w.op == change.Merge:
		c.fail(k.child("write"), "merge cannot go with guard: false, because BatchWriteItem only replaces whole items")
	case w.op == change.Update:
		c.fail(k.child("write"), "update cannot go with guard: false, because a redelivery would add again")
	case w.ifExists:
		c.fail(k.child("if"), "cannot go with guard: false, because BatchWriteItem takes no condition")
	}
}

// anyWrite reports whether some route has a write that passes the test.
func (p *Pipeline) anyWrite(test func(*write) bool) bool {
	return slices.ContainsFunc(p.routes, func(r *route) bool { return slices.ContainsFunc(r.writes, test) })
}
