package spill_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"

	"github.com/sluice/sluice/internal/spill"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestEntriesComeBackSortedAndLeaveNoFile(t *testing.T) {
	directory := t.TempDir()
	t.Setenv("TMPDIR", directory)
	sorter := spill.Sorter{RunBytes: 4000}
	defer sorter.Close()
	values := func() (values []string) {
		for _, e := range Collect(t, sorter.All()) {
			values = append(values, string(e.Value))
		}
		return values
	}
	Equal(t, "at first", values(), nil)
	for _, number := range rand.New(rand.NewPCG(1, 1)).Perm(1000) {
		Check(t, sorter.Add(fmt.Appendf(nil, "%04d", number), fmt.Append(nil, number)))
	}
	Equal(t, "from many runs", values(), Many(1000, "%d"))
	Check(t, sorter.Add([]byte("last"), nil))
	Equal(t, "again, after one more", values(), append(Many(1000, "%d"), ""))
	if runtime.GOOS != "windows" {
		Equal(t, "files that a kill would leave", len(Must(os.ReadDir(directory))(t)), 0)
	}
}

func TestAFileThatCannotBeWrittenIsAnError(t *testing.T) {
	t.Setenv("TMPDIR", os.DevNull)
	sorter := spill.Sorter{RunBytes: 1}
	defer sorter.Close()
	Refused(t, sorter.Add([]byte("key"), nil), "TMPDIR")
}
