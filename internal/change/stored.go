package change

import (
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/item"
)

// StoredWrite is a write as JSON, without its Dependence. It is a put unless it says otherwise. Parcels have it: see docs/formats.md.
type StoredWrite struct {
	Table            string   `json:"table"`
	Merge            bool     `json:"merge,omitzero"`
	Delete           bool     `json:"delete,omitzero"`
	Update           bool     `json:"update,omitzero"`
	IfExists         bool     `json:"ifExists,omitzero"`
	MissFails        bool     `json:"missFails,omitzero"`
	Version          string   `json:"version,omitempty"`
	VersionPath      []string `json:"versionPath,omitempty"`
	VersionNotStored bool     `json:"versionNotStored,omitzero"`
	Remove           []string `json:"remove,omitempty"`
	// The rest is DynamoDB's typed JSON.
	Item  jsontext.Value `json:"item"`
	Add   jsontext.Value `json:"add,omitzero"`
	Max   jsontext.Value `json:"max,omitzero"`
	Min   jsontext.Value `json:"min,omitzero"`
	Union jsontext.Value `json:"union,omitzero"`
}

// typed pairs each stored member that is typed JSON with the write's own.
func (s *StoredWrite) typed(w *Write) map[*jsontext.Value]*item.Item {
	return map[*jsontext.Value]*item.Item{&s.Item: &w.Fields, &s.Add: &w.Add, &s.Max: &w.Max, &s.Min: &w.Min, &s.Union: &w.Union}
}

// Stored gives the write its stored form.
func (w Write) Stored() (s StoredWrite, err error) {
	s = StoredWrite{
		Table: w.Table, Merge: w.Op == Merge, Delete: w.Op == Delete, Update: w.Op == Update,
		IfExists: w.IfExists, MissFails: w.MissFails, Remove: w.Remove,
		Version: w.Version, VersionPath: w.VersionAttribute.Path, VersionNotStored: w.VersionAttribute.NotStored,
	}
	for text, values := range s.typed(&w) {
		if len(*values) > 0 && err == nil {
			*text, err = attributevalue.MarshalMapJSON(*values)
		}
	}
	return s, err
}

// Write reads it back.
func (s *StoredWrite) Write() (w Write, err error) {
	w = Write{Table: s.Table, Version: s.Version, IfExists: s.IfExists, MissFails: s.MissFails, Remove: s.Remove}
	w.VersionAttribute = VersionAttribute{Path: s.VersionPath, NotStored: s.VersionNotStored}
	switch {
	case s.Merge:
		w.Op = Merge
	case s.Delete:
		w.Op = Delete
	case s.Update:
		w.Op = Update
	}
	for text, values := range s.typed(&w) {
		if len(*text) > 0 && err == nil {
			*values, err = attributevalue.UnmarshalMapJSON(*text)
		}
	}
	return w, err
}
