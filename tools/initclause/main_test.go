package main

import (
	"testing"
	"testing/fstest"
)

func TestOnlyADeclarationMayComeFirst(t *testing.T) {
	for statement, want := range map[string]int{
		"if ok {}":                       0,
		"if x := f(); x {}":              0,
		"switch x := f(); x {}":          0,
		"switch x := y.(type) {}":        0,
		"for x = 0; x < 1; x++ {}":       0,
		"if x = f(); x {}":               1,
		"if x += 1; ok {}":               1,
		"if x++; ok {}":                  1,
		"if f(); ok {}":                  1,
		"if c <- 1; ok {}":               1,
		"if ok {} else if x = f(); x {}": 1,
		"switch x = f(); {}":             1,
		"switch f(); x.(type) {}":        1,
		"if f(); ok { if f(); ok {} }":   2,
	} {
		file := &fstest.MapFile{Data: []byte("package p\nfunc _() {\n" + statement + "\n}")}
		found, err := checkTree(fstest.MapFS{"p/p.go": file, "p/testdata/p.go": file, ".hidden/p.go": file, "p/p.txt": file})
		if err != nil || len(found) != want {
			t.Errorf("%s: found %v (%v), want %d", statement, found, err, want)
		}
		for _, position := range found {
			if position.Filename != "p/p.go" || position.Line != 3 {
				t.Errorf("%s: found at %v, want line 3 of p/p.go", statement, position)
			}
		}
	}
}
