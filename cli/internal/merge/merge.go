// Package merge combines a user's edits to a file with Sluice's own changes to it.
//
// Git does the merging of lines. A template is first cut at its entries, because git alone calls it a conflict when
// both sides add something at one place, such as a resource at the end.
package merge

// Sides are three versions of a file, or of a part of one. A side that lacks the part is empty.
type Sides struct {
	// Original is what Sluice gave the project.
	Original string `json:"original"`
	// Yours is what the user has made of that.
	Yours string `json:"yours"`
	// New is what Sluice gives a project today.
	New string `json:"new"`
}

// Conflict is a part that the user and Sluice have changed in different ways.
type Conflict struct {
	// Path names an entry of a template, such as Resources.Worker.Properties.Timeout. It is empty in other files.
	Path string `json:"path,omitempty"`
	Sides
}

// Winner says whose version of a conflict goes into the result.
type Winner int

// The winners.
const (
	User Winner = iota
	Sluice
)

func (w Winner) pick(s Sides) string {
	if w == Sluice {
		return s.New
	}
	return s.Yours
}

// oneSided gives the result if only one side has changed the text, or both have made the same change.
func (s Sides) oneSided() (string, bool) {
	switch s.Original {
	case s.Yours:
		return s.New, true
	case s.New:
		return s.Yours, true
	}
	return s.Yours, s.Yours == s.New
}
