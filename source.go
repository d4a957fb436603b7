package sluice

import (
	"embed"
	"io/fs"
)

// Only a package in this folder can embed these files. The linker leaves them out of a program that never calls Source.
//
//go:embed *.go go.mod go.sum LICENSE template.yaml deploy/terraform/*.tf cli cmd internal sluicetest
//go:embed cli/internal/scaffold/common/.gitignore.tmpl
var source embed.FS

// Source returns the files that this build of Sluice was made from, with its SAM template and Terraform module.
// The commands sluice init and sluice upgrade copy them into a project, which then builds without access to Sluice's repository.
// A worker has no use for it.
func Source() fs.FS { return source }
