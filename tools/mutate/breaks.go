package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A mutation is one break that can be made.
type mutation struct {
	// number comes from its file and its text, so it outlasts most edits of the code around it.
	number int
	file   *sourceFile
	line   int
	change string
	// edits put it behind its switch. They add no line, so the compiler's and the tests' line numbers stay true.
	edits []edit
}

func (m *mutation) String() string {
	return fmt.Sprintf("%d %s:%d: %s", m.number, m.file.name, m.line, m.change)
}

type sourceFile struct {
	// name is relative to the module, with slashes.
	name, text string
	// importAt is the offset just after the package clause.
	importAt int
}

// edit replaces the bytes between two offsets. A # in its text stands for the mutation's number.
type edit struct {
	from, to int
	text     string
	// closes says that it ends what an earlier edit began.
	closes bool
}

func hash(parts ...any) uint64 {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return binary.BigEndian.Uint64(sum[:])
}

// findMutations lists every break in some packages, outside their tests. A break comes before those within it.
func findMutations(root string, packages []string) ([]*mutation, error) {
	var all []*mutation
	for _, directory := range packages {
		entries, err := os.ReadDir(filepath.Join(root, directory))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
				inFile, err := mutationsIn(root, path.Join(directory, name))
				if err != nil {
					return nil, err
				}
				all = append(all, inFile...)
			}
		}
	}
	taken := map[int]bool{}
	for _, m := range all {
		for twin := 0; m.number == 0 || taken[m.number]; twin++ {
			m.number = 100_000 + int(hash(m.file.name, m.change, twin)%900_000)
		}
		taken[m.number] = true
	}
	return all, nil
}

func mutationsIn(root, name string) ([]*mutation, error) {
	text, err := fs.ReadFile(os.DirFS(root), name)
	if err != nil {
		return nil, err
	}
	files := token.NewFileSet()
	parsed, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	f := finder{File: files.File(parsed.Pos())}
	f.file = &sourceFile{name: name, text: string(text), importAt: f.Offset(parsed.Name.End())}
	ast.PreorderStack(parsed, nil, func(node ast.Node, parents []ast.Node) bool {
		if len(parents) > 0 {
			f.visit(node, parents[len(parents)-1])
		}
		return true
	})
	return f.found, nil
}

type finder struct {
	*token.File
	file  *sourceFile
	found []*mutation
}

var opposites = map[token.Token]token.Token{
	token.LAND: token.LOR, token.LOR: token.LAND, token.EQL: token.NEQ, token.NEQ: token.EQL,
	token.LSS: token.LEQ, token.LEQ: token.LSS, token.GTR: token.GEQ, token.GEQ: token.GTR,
}

// negation opens a parenthesis whose value the break negates.
const negation = "(mutant.On(#) != ("

func (f *finder) visit(node, parent ast.Node) {
	if mayNegate(node, parent) {
		f.add(node, "negate "+f.excerpt(node.Pos(), node.End()), negation, "))")
	}
	if mayDrop(node, parent) {
		f.add(node, "drop "+f.excerpt(node.Pos(), node.End()), "if !mutant.On(#) { ", " }")
	}
	e, isBinary := node.(*ast.BinaryExpr)
	if !isBinary || opposites[e.Op] == token.ILLEGAL {
		return
	}
	left, right := f.excerpt(e.X.Pos(), e.X.End()), f.excerpt(e.Y.Pos(), e.Y.End())
	change, operator := fmt.Sprintf("%s for %s in %s %[2]s %[4]s", opposites[e.Op], e.Op, left, right), e.Op.String()
	between := edit{from: f.Offset(e.OpPos), to: f.Offset(e.OpPos) + len(operator)}
	switch e.Op {
	case token.EQL, token.NEQ:
		f.add(e, change, negation, "))")
	case token.LAND, token.LOR: // a || b is !(!a && !b), and the other way round.
		between.text = "))" + operator + negation
		f.add(e, change, negation+negation, "))))", between)
	default:
		between.text = fmt.Sprintf(", %q, ", operator)
		f.add(e, change, "mutant.Compare(#, ", ")", between)
	}
}

// mayNegate is true of a condition, and of a true or a false that is returned.
func mayNegate(node, parent ast.Node) bool {
	if e, isBinary := node.(*ast.BinaryExpr); isBinary && (e.Op == token.EQL || e.Op == token.NEQ) {
		return false // The change of its operator is the same break.
	}
	switch parent := parent.(type) {
	case *ast.IfStmt:
		return node == parent.Cond
	case *ast.ForStmt:
		return node == parent.Cond
	case *ast.ReturnStmt:
		name, isName := node.(*ast.Ident)
		return isName && (name.Name == "true" || name.Name == "false")
	}
	return false
}

func mayDrop(node, parent ast.Node) bool {
	switch parent := parent.(type) {
	case *ast.BlockStmt, *ast.CaseClause:
	case *ast.CommClause:
		if node == parent.Comm {
			return false
		}
	default:
		return false
	}
	switch node := node.(type) {
	case *ast.AssignStmt:
		return node.Tok != token.DEFINE
	case *ast.BranchStmt:
		return node.Tok == token.BREAK || node.Tok == token.CONTINUE
	case *ast.ExprStmt, *ast.IncDecStmt:
		return true
	}
	return false
}

func (f *finder) add(node ast.Node, change, before, after string, between ...edit) {
	from, to := f.Offset(node.Pos()), f.Offset(node.End())
	edits := append([]edit{{from: from, to: from, text: before}, {from: to, to: to, text: after, closes: true}}, between...)
	f.found = append(f.found, &mutation{file: f.file, line: f.Line(node.Pos()), change: change, edits: edits})
}

func (f *finder) excerpt(from, to token.Pos) string {
	const longest = 70
	text := strings.Join(strings.Fields(f.file.text[f.Offset(from):f.Offset(to)]), " ")
	if len(text) > longest {
		return strings.ToValidUTF8(text[:longest], "") + "…"
	}
	return text
}

// withMutations is the file's text with some of its breaks behind their switches. They must be in findMutations's order.
func (f *sourceFile) withMutations(mutations []*mutation, mutantPackage string) string {
	var opening, closing []edit
	for _, m := range mutations {
		for _, e := range m.edits {
			e.text = strings.ReplaceAll(e.text, "#", fmt.Sprint(m.number))
			if e.closes {
				closing = append(closing, e)
			} else {
				opening = append(opening, e)
			}
		}
	}
	// Where edits meet at one offset, the inner breaks close first and the outer ones open first.
	slices.Reverse(closing)
	edits := slices.Concat([]edit{{from: f.importAt, to: f.importAt, text: fmt.Sprintf("; import %q", mutantPackage)}}, closing, opening)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	var text strings.Builder
	copied := 0
	for _, e := range edits {
		text.WriteString(f.text[copied:e.from] + e.text)
		copied = e.to
	}
	return text.String() + f.text[copied:]
}
