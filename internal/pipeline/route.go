package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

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
}

var (
	errUnmatched = errors.New("no route matches the document; unmatched: skip lets such documents pass")
	// errUnmatchedSkipped takes the place of errUnmatched under unmatched: skip.
	errUnmatchedSkipped = fmt.Errorf("%w: no route matches the document", errSkipped)
)

// routeOf returns the first route that matches, or nil.
func (p *Pipeline) routeOf(s template.Scope) *route {
	for _, r := range p.routes {
		if r.when.admits(s) {
			return r
		}
	}
	return nil
}

// writesFor returns the writes whose own when matches, in a slice that must not be changed. A nil route has none.
func (r *route) writesFor(s template.Scope) []*write {
	if r == nil {
		return nil
	}
	passesBy := func(w *write) bool { return !w.when.admits(s) }
	if !slices.ContainsFunc(r.writes, passesBy) {
		return r.writes
	}
	return slices.DeleteFunc(slices.Clone(r.writes), passesBy)
}

func (c *compiler) routes(f file) (routes []*route) {
	if f.Routes == nil {
		if f.Unmatched.given() {
			c.fail(key{"unmatched"}, "needs routes")
		}
		return []*route{{writes: []*write{c.write(nil, f.Only, nil)}}}
	}
	c.checkBesideRoutes(f)
	version := c.shapingPath(key{"version"}, f.Only.Version)
	for i, written := range f.Routes {
		k := key{"routes", strconv.Itoa(i)}
		if i > 0 && routes[i-1].when == nil {
			c.fail(k, "is never reached: the route before it has no when, and takes every document")
		}
		when := c.rule(k.child("when"), written.When)
		routes = append(routes, &route{when: when, writes: c.writes(k.child("writes"), written.Writes, version)})
	}
	return routes
}

func (c *compiler) checkBesideRoutes(f file) {
	shared := f.Only
	shared.Version = scalar{}
	for setting, value := range reflect.ValueOf(shared).Fields() {
		if !value.IsZero() {
			c.fail(key{setting.Tag.Get("yaml")}, "cannot be at the top level of a file with routes: give it to each write that needs it")
		}
	}
	if f.DeleteWhen != nil {
		c.fail(key{"delete_when"}, "cannot be at the top level of a file with routes: add a route with write: delete")
	}
	if len(f.Routes) == 0 {
		c.fail(key{"routes"}, "needs at least one route")
	}
}

// writes compiles a route's list. version is the one beside routes.
func (c *compiler) writes(k key, f []writeFile, version field.Path) (writes []*write) {
	if f == nil {
		c.fail(k, "is missing; writes: [] skips the route's documents")
	}
	if len(f) > transform.MaxWrites {
		c.fail(k, "has %d writes, over the limit of %d", len(f), transform.MaxWrites)
	}
	c.shapes(k, strconv.Itoa(len(f)))
	for i, written := range f {
		writes = append(writes, c.write(k.child(strconv.Itoa(i)), written, version))
	}
	return writes
}
