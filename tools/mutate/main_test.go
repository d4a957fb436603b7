package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const code = `package sums

const unbreakable = 1 < 2

func Within(n, low, high int) bool { return n>=low&&n < high }

func Total(numbers []int) (total int) {
	for len(numbers) > 0 {
		total += numbers[0]
		numbers = numbers[1:]
	}
	return total
}

func Untested(a, b bool) bool {
	if a ||
		b {
		return true
	}
	panic("neither")
}
`

const ownTests = `package sums

import "testing"

func TestAlwaysFails(t *testing.T) { t.Error(Untested(true, true)) }

func TestWithin(t *testing.T) {
	if !Within(1, 1, 3) || Within(0, 1, 3) || Within(4, 1, 3) {
		t.Fail()
	}
}
`

const slowTests = `package slow

import (
	"testing"

	"example.test/m/sums"
)

func TestTotal(t *testing.T) {
	if sums.Total([]int{1, 2}) != 3 {
		t.Fail()
	}
}
`

func module(t *testing.T) options {
	root := t.TempDir()
	for name, text := range map[string]string{
		"go.mod": "module example.test/m\n\ngo 1.26\n", "sums/sums.go": code, "sums/sums_test.go": ownTests, "slow/slow_test.go": slowTests,
	} {
		file := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return options{
		root: root, broken: []string{"sums"}, slow: []string{"absent", "slow"}, count: 100, parallel: 2, leastTimeout: 2 * time.Second,
	}
}

func report(t *testing.T, o options) []string {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), o, &out); err != nil {
		t.Fatal(err)
	}
	withoutNumbers := regexp.MustCompile(`(?m)^\d+ `).ReplaceAllString(out.String(), "")
	return slices.Sorted(strings.Lines(withoutNumbers))
}

// The constant and the dropped panic do not compile. Without `numbers = numbers[1:]`, the test times out.
func TestSurvivorsAreTheBreaksThatNoPassingTestCatches(t *testing.T) {
	o := module(t)
	want := []string{
		"sums/sums.go:16: && for || in a || b (survived: tests that reach it: 0)\n",
		"sums/sums.go:16: negate a || b (survived: tests that reach it: 0)\n",
		"sums/sums.go:18: negate true (survived: tests that reach it: 0)\n",
		"sums/sums.go:5: <= for < in n < high (survived: tests that reach it: 1)\n",
		"the tests caught 6 of 10 breaks\n",
	}
	if got := report(t, o); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if text, _ := os.ReadFile(filepath.Join(o.root, "sums/sums.go")); string(text) != code {
		t.Errorf("the work tree was changed:\n%s", text)
	}
}

func TestNamedBreaksComeFirstAndMustExist(t *testing.T) {
	o := module(t)
	all, err := findMutations(o.root, o.broken)
	if err != nil {
		t.Fatal(err)
	}
	o.first = []namedBreak{{"sums/sums.go", "drop total +="}}
	candidates, err := o.candidates(all)
	if err != nil || len(candidates) != len(all) || candidates[0].line != 9 {
		t.Errorf("got %v and %v", candidates, err)
	}
	o.first[0].file = "another.go"
	if _, err := o.candidates(all); err == nil {
		t.Error("a break that does not exist was accepted")
	}
}

func TestSeedChoosesBreaksAndNumberRepeatsOne(t *testing.T) {
	o := module(t)
	all, err := findMutations(o.root, o.broken)
	if err != nil {
		t.Fatal(err)
	}
	order := func(seed uint64) []*mutation {
		candidates, _ := options{seed: seed}.candidates(all)
		return candidates
	}
	if first := order(1); !slices.Equal(first, order(1)) || slices.Equal(first, order(2)) {
		t.Errorf("seed 1 gives %v and then %v, and seed 2 gives %v", first, order(1), order(2))
	}

	// The number must outlast an edit elsewhere in the file.
	o.only = []int{all[slices.IndexFunc(all, func(m *mutation) bool { return m.change == "negate true" })].number}
	edited := strings.Replace(code, "\n", "\nvar added = 1 == 1\n", 1)
	if err := os.WriteFile(filepath.Join(o.root, "sums/sums.go"), []byte(edited), 0o600); err != nil {
		t.Fatal(err)
	}
	want := []string{"sums/sums.go:19: negate true (survived: tests that reach it: 0)\n", "the tests caught 0 of 1 breaks\n"}
	if got := report(t, o); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	o.only = []int{1}
	if _, err := o.candidates(all); err == nil {
		t.Error("an unknown number was accepted")
	}
}
