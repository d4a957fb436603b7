package pipeline

import (
	"fmt"

	"github.com/goccy/go-yaml/ast"
)

// maxAliasedNodes is far above what a pipeline repeats, and is decoded in milliseconds.
const maxAliasedNodes = 20_000

// checkAliases refuses aliases that multiply each other or form a circle, which the decoder would follow for ever.
func checkAliases(root ast.Node) error {
	e := expansion{anchors: map[string][]ast.Node{}}
	for _, node := range ast.Filter(ast.AnchorType, root) {
		anchor := node.(*ast.AnchorNode)
		name := anchor.Name.GetToken().Value
		e.anchors[name] = append(e.anchors[name], anchor.Value)
	}
	for _, alias := range ast.Filter(ast.AliasType, root) {
		ast.Walk(&e, alias)
		if e.nodes > maxAliasedNodes {
			return fmt.Errorf("line %d: aliases repeat more than %d values, or refer to themselves", alias.GetToken().Position.Line, maxAliasedNodes)
		}
	}
	return nil
}

// expansion counts the nodes that aliases stand for. If several anchors share a name, an alias stands for all of them.
type expansion struct {
	anchors map[string][]ast.Node
	nodes   int
}

func (e *expansion) Visit(node ast.Node) ast.Visitor {
	e.nodes++
	if e.nodes > maxAliasedNodes {
		return nil
	}
	if alias, ok := node.(*ast.AliasNode); ok {
		for _, anchored := range e.anchors[alias.Value.GetToken().Value] {
			ast.Walk(e, anchored)
		}
	}
	return e
}
