package xlsx

import (
	"fmt"
	"path"
	"strings"
)

// A list of relationships is kept whole. One of this size names some 30,000 sheets.
const maxRelationshipBytes = 4 << 20

// relationship says where one part finds another.
type relationship struct {
	id string
	// kind is the last word of the type, in lower case. Strict and transitional workbooks differ only before it.
	kind   string
	target string
}

type relationships []relationship

// relationshipsOf lists what a part refers to. The name "" stands for the whole package.
func (a archive) relationshipsOf(name string) (related relationships, _ error) {
	folder, file := path.Split(name)
	list := folder + "_rels/" + file + ".rels"
	if a.size(list) > maxRelationshipBytes {
		return nil, fmt.Errorf("the workbook's list of parts, %s, is over %d MiB long", list, maxRelationshipBytes>>20)
	}
	p := a.open(list)
	for e := range p.children(p.root()) {
		if target := e.attribute("Target"); target != "" {
			kind := strings.ToLower(path.Base(e.attribute("Type")))
			related = append(related, relationship{id: e.attribute("Id"), kind: kind, target: partName(folder, target)})
		}
	}
	return related, p.err
}

// target names the part of a kind. Some writers list none, and leave the part in its usual place.
func (related relationships) target(kind, usual string) string {
	for _, r := range related {
		if r.kind == kind {
			return r.target
		}
	}
	return usual
}
