package pipeline

import (
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/goccy/go-yaml/ast"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// bodyFile is the service's body as written: any nesting of mappings and lists, with templates for its leaves.
type bodyFile struct{ node ast.Node }

func (b *bodyFile) UnmarshalYAML(node ast.Node) error {
	b.node = node
	return nil
}

// body builds a JSON value from a document.
type body func(*reading) (item.Value, error)

func (c *compiler) body(k key, node ast.Node) body {
	node = withoutAnchor(node)
	if node.Type() != ast.MappingType && node.Type() != ast.SequenceType {
		return c.bodyLeaf(k, node)
	}
	c.shapes(k, node.Type().String())
	children := childrenOf(node)
	parts := make([]body, len(children))
	for i, child := range children {
		parts[i] = c.body(k.child(child.name), child.value)
	}
	return func(r *reading) (_ item.Value, err error) {
		values := make([]item.Value, len(parts))
		for i, part := range parts {
			values[i], err = part(r)
			if err != nil {
				return nil, err
			}
		}
		if node.Type() == ast.SequenceType {
			return &types.AttributeValueMemberL{Value: values}, nil
		}
		members := make(item.Item, len(values))
		for i, child := range children {
			members[child.name] = values[i]
		}
		return item.Object(members), nil
	}
}

func (c *compiler) bodyLeaf(k key, node ast.Node) body {
	var leaf scalar
	if err := leaf.UnmarshalYAML(node); err != nil {
		c.fail(k, "needs a value of its own, not an alias or a tag")
	}
	a := c.assignment(k, leaf)
	a.setting = "the service's body"
	if a.readsReply {
		c.fail(k, "cannot read %s, which is the answer to it", template.ReplyRoot)
	}
	return func(r *reading) (item.Value, error) {
		value, err := a.value(r.Scope)
		if err != nil {
			return nil, err
		}
		return value, r.spend(item.Memory(value)) // It is copied into the request.
	}
}
