package parking

import (
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

// write is a parked write as it is stored. It is a put unless it says otherwise.
type write struct {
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
func (s *write) typed(w *change.Write) map[*jsontext.Value]*item.Item {
	return map[*jsontext.Value]*item.Item{&s.Item: &w.Fields, &s.Add: &w.Add, &s.Max: &w.Max, &s.Min: &w.Min, &s.Union: &w.Union}
}

func storedWrite(w change.Write) (s write, err error) {
	s = write{
		Table: w.Table, Merge: w.Op == change.Merge, Delete: w.Op == change.Delete, Update: w.Op == change.Update,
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

func (s *write) read() (w change.Write, err error) {
	w = change.Write{Table: s.Table, Version: s.Version, IfExists: s.IfExists, MissFails: s.MissFails, Remove: s.Remove}
	w.VersionAttribute = change.VersionAttribute{Path: s.VersionPath, NotStored: s.VersionNotStored}
	switch {
	case s.Merge:
		w.Op = change.Merge
	case s.Delete:
		w.Op = change.Delete
	case s.Update:
		w.Op = change.Update
	}
	for text, values := range s.typed(&w) {
		if len(*text) > 0 && err == nil {
			*values, err = attributevalue.UnmarshalMapJSON(*text)
		}
	}
	return w, err
}
