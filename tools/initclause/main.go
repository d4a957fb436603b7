// Command initclause refuses an if or a switch whose first clause is anything but a := declaration.
// A reader who skims for the condition misses an assignment or a call that stands before it.
//
//	initclause DIRECTORY
//
// golangci-lint could check this only through ruleguard, whose rule language would have to be in
// Sluice's go.mod, and so in the module graph of everyone who imports Sluice.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"log"
	"os"
	"path"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: initclause DIRECTORY")
	}
	found, err := checkTree(os.DirFS(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	for _, position := range found {
		fmt.Printf("%s: the first clause of an if or a switch may only declare a value; give this statement a line of its own\n", position)
	}
	if len(found) > 0 {
		os.Exit(1)
	}
}

// checkTree checks every Go file, whatever its build tags. Like the go command, it passes over testdata
// and hidden directories.
func checkTree(tree fs.FS) ([]token.Position, error) {
	var found []token.Position
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(name) != ".go":
			return nil
		}
		inFile, err := checkFile(tree, name)
		found = append(found, inFile...)
		return err
	})
	return found, err
}

func checkFile(tree fs.FS, name string) ([]token.Position, error) {
	text, err := fs.ReadFile(tree, name)
	if err != nil {
		return nil, err
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	var found []token.Position
	for node := range ast.Preorder(file) {
		if clause := firstClause(node); clause != nil && !declares(clause) {
			found = append(found, files.Position(clause.Pos()))
		}
	}
	return found, nil
}

// firstClause returns the statement before the semicolon of an if or a switch, or nil.
func firstClause(node ast.Node) ast.Stmt {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init
	case *ast.SwitchStmt:
		return node.Init
	case *ast.TypeSwitchStmt:
		return node.Init
	}
	return nil
}

func declares(statement ast.Stmt) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	return ok && assignment.Tok == token.DEFINE
}
