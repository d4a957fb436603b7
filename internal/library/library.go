// Package library lets cli and sluicetest run a user's transform. Only package sluice can read a transform and its
// options. It hands that function to this package, because an export would have to be supported for ever.
package library

import (
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
)

// Setup is what a transform and its options come to.
type Setup struct {
	// Code has no Writes for a nil transform.
	Code pipeline.Code
	// AWS and Log are nil unless an option gives them.
	AWS *aws.Config
	Log *slog.Logger
}

// setupOf is the function given to Provide. Its type cannot be written here, because package sluice imports this one.
var setupOf any

// Provide is called once, by package sluice.
func Provide[Transform, Option any](read func(Transform, []Option) Setup) { setupOf = read }

// SetupOf reads a sluice.Transform and its options.
func SetupOf[Transform, Option any](transform Transform, options []Option) Setup {
	return setupOf.(func(Transform, []Option) Setup)(transform, options)
}

// Code is a sluice.Transform as the engine takes it, or nil for a nil one.
func Code[Transform, Option any](transform Transform, options []Option) *pipeline.Code {
	if code := SetupOf(transform, options).Code; code.Writes != nil {
		return &code
	}
	return nil
}

// MarshalItem makes an item of a struct or a map, as sluice.Put does. Package sluice sets it.
var MarshalItem func(attributes any) (item.Item, error)

// Load reads a pipeline file, whose writes come from code unless that is nil.
func Load(file string, code *pipeline.Code) (*pipeline.Pipeline, error) {
	p, err := pipeline.Load(file)
	if err != nil || code == nil {
		return p, err
	}
	return p.WithCode(*code)
}
