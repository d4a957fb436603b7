package exhaustive

import (
	"slices"
	"strconv"
	"testing"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/model"
)

// view is what a user can see of a state. The oracle knows nothing else about the engine.
type view struct {
	items map[model.Key]model.Item
	// letters are the dead letters, by their document's position.
	letters map[int]dlq.Letter
	job     jobstatus.Status
}

func (e *engine) view(t *testing.T, s *state) *view {
	if e.views[s] != nil {
		return e.views[s]
	}
	v := &view{items: map[model.Key]model.Item{}, letters: map[int]dlq.Letter{}}
	for _, stored := range s.items {
		key, attributes := modelItem(t, decode[map[string]attribute]([]byte(stored.json)))
		v.items[key] = attributes
	}
	for _, body := range s.letters {
		letter := Must(dlq.Decode([]byte(body)))(t)
		v.letters[Must(strconv.Atoi(letter.Source.Sequence))(t)-firstSequence] = letter
	}
	e.storage.load(s)
	v.job = Must(e.bed.Status().Status(t.Context(), job))(t)
	e.views[s] = v
	return v
}

type attribute struct{ S, N string }

func modelItem(t *testing.T, stored map[string]attribute) (model.Key, model.Item) {
	attributes := model.Item{}
	for name, value := range stored {
		switch {
		case item.IsReserved(name) || slices.Contains([]string{"pk", "sk"}, name):
		case value.N != "":
			attributes[name] = model.Number(Must(strconv.ParseInt(value.N, 10, 64))(t))
		default:
			attributes[name] = model.Text(value.S)
		}
	}
	return model.Key{Partition: stored["pk"].S, Sort: stored["sk"].S}, attributes
}
