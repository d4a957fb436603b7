package transact

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// A merge with a version leaves the item as if the writes had come in the order of their versions. So the item keeps a version
// for each path that a merge has given a value, or has removed. The guard's own version is that of the last put or delete, which
// counts for every path.

// versionsAttribute maps paths to versions. It is a stored format: see docs/formats.md.
const versionsAttribute = item.ReservedPrefix + "Versions"

// path is a JSON Pointer, such as /state/temperature. The empty one is the whole item.
type path string

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// child with an empty name, which no attribute has, stands for a deep merge's empty map. That says only that there is a map.
func (p path) child(name string) path { return p + "/" + path(pointerEscapes.Replace(name)) }

func (p path) contains(other path) bool { return strings.HasPrefix(string(other), string(p)+"/") }

// versioned is one write that meets an item's versions.
type versioned struct {
	version  string
	versions map[path]string
	deep     bool
}

// withNewestValues is attributesAfter for a change that goes by the versions of attributes.
func withNewestValues(c *change.Change, stored item.Item, schema item.Schema) item.Item {
	v := versioned{version: c.Stamp.Version, versions: map[path]string{}, deep: c.Dependence.Deep}
	for p, version := range item.Fields(stored[versionsAttribute]) {
		v.versions[path(p)] = item.Text(version)
	}
	whole := guard.VersionOf(stored)
	if whole == "" && stored[versionsAttribute] == nil {
		whole = writer.OwnVersion(c, stored) // Another program may have written it.
	}
	if v.version < whole {
		return merged(stored, nil, false)
	}
	key, fields := schema.KeyAttributes(c.Fields), item.WithoutReserved(c.Fields)
	maps.DeleteFunc(fields, func(name string, _ item.Value) bool { return key[name] != nil })
	var next item.Item
	if c.Op == change.Merge {
		for _, name := range c.Remove {
			fields[name] = nil
		}
		next = v.merge("", stored, fields)
	} else {
		next, whole = v.replace("", item.WithoutReserved(stored), fields), v.version
		if c.Op == change.Delete && len(v.versions) == 0 {
			return nil
		}
	}
	maps.Copy(next, key)
	guard.SetVersion(next, whole)
	versions := make(item.Item, len(v.versions))
	for p, version := range v.versions {
		versions[string(p)] = item.String(version)
	}
	next[versionsAttribute] = item.Object(versions)
	return next
}

// merge returns a copy of the map at a path, with those of the fields that are newest. A nil field is removed.
func (v *versioned) merge(at path, stored, fields item.Item) item.Item {
	next := merged(stored, nil, false)
	for name, value := range fields {
		p := at.child(name)
		if v.versions[p] > v.version {
			continue
		}
		switch members := item.Fields(value); {
		case v.deep && members != nil:
			if empty := p.child(""); len(members) == 0 {
				v.versions[empty] = max(v.versions[empty], v.version)
			}
			value = item.Object(v.merge(p, item.Fields(stored[name]), members))
		case v.hasNewerIn(p):
			value, v.versions[p] = item.Object(v.replace(p, item.Fields(stored[name]), members)), v.version
		default:
			v.forgetOlderIn(p)
			v.versions[p] = v.version
		}
		next[name] = value
		if value == nil {
			delete(next, name)
		}
	}
	return next
}

// replace returns the fields in place of the map at a path, with whatever of that map is newer.
func (v *versioned) replace(at path, stored, fields item.Item) item.Item {
	v.forgetOlderIn(at)
	next := merged(fields, nil, false)
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(stored)), maps.Keys(fields)) {
		switch p := at.child(name); {
		case v.versions[p] != "" && stored[name] == nil:
			delete(next, name)
		case v.versions[p] != "":
			next[name] = stored[name]
		case v.hasNewerIn(p):
			next[name] = item.Object(v.replace(p, item.Fields(stored[name]), item.Fields(fields[name])))
		}
	}
	return next
}

func (v *versioned) hasNewerIn(at path) bool {
	for p, version := range v.versions {
		if version > v.version && at.contains(p) {
			return true
		}
	}
	return false
}

func (v *versioned) forgetOlderIn(at path) {
	maps.DeleteFunc(v.versions, func(p path, version string) bool { return version <= v.version && at.contains(p) })
}
