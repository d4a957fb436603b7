// Package library lets cli and sluicetest run a user's transform. Only package sluice can turn a transform into
// pipeline.Code. It hands that function to this package, because an export would have to be supported for ever.
package library

import "github.com/sluice/sluice/internal/pipeline"

// codeOf is the function given to Provide. Its type cannot be written here, because package sluice imports this one.
var codeOf any

// Provide is called once, by package sluice.
func Provide[Transform, Option any](open func(Transform, []Option) *pipeline.Code) { codeOf = open }

// Code is a sluice.Transform as the engine takes it, or nil for a nil one.
func Code[Transform, Option any](transform Transform, options []Option) *pipeline.Code {
	return codeOf.(func(Transform, []Option) *pipeline.Code)(transform, options)
}

// Load reads a pipeline file, whose writes come from code unless that is nil.
func Load(file string, code *pipeline.Code) (*pipeline.Pipeline, error) {
	p, err := pipeline.Load(file)
	if err != nil || code == nil {
		return p, err
	}
	return p.WithCode(*code)
}
