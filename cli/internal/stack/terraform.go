package stack

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/sluice/sluice/internal/deployment"
)

// FromTerraform reads a file that has what `terraform output -json` prints, or stdin for "-". The
// module's outputs may be the configuration's own, or all inside one: output "sluice" { value = module.sluice }.
func FromTerraform(file string) (deployment.Settings, error) {
	read := os.ReadFile
	if file == "-" {
		read = func(string) ([]byte, error) { return io.ReadAll(os.Stdin) }
	}
	text, err := read(file)
	if err != nil {
		return deployment.Settings{}, fmt.Errorf("reading Terraform's outputs: %w", err)
	}
	var outputs map[string]json.RawMessage
	if err := json.Unmarshal(text, &outputs); err != nil {
		return deployment.Settings{}, fmt.Errorf("%s is not what terraform output -json prints: %w", file, err)
	}
	switch found := deploymentsIn(outputs); len(found) {
	case 1:
		return found[0], nil
	case 0:
		return deployment.Settings{}, fmt.Errorf(
			`%s has no output status_table_name: add output "sluice" { value = module.sluice }, and apply`, file)
	default:
		return deployment.Settings{}, fmt.Errorf("%s contains %d deployments: choose one with terraform output -json NAME", file, len(found))
	}
}

func deploymentsIn(outputs map[string]json.RawMessage) (found []deployment.Settings) {
	var settings deployment.Settings
	for name, value := range outputs {
		// Terraform wraps each value beside its type, unless it was asked for one output.
		var wrapped struct{ Value json.RawMessage }
		if json.Unmarshal(value, &wrapped) == nil && wrapped.Value != nil {
			value = wrapped.Value
		}
		var inner map[string]json.RawMessage
		if json.Unmarshal(value, &inner) == nil {
			found = append(found, deploymentsIn(inner)...)
		}
		for _, setting := range deployment.All {
			if strings.EqualFold(strings.ReplaceAll(name, "_", ""), setting.Output) {
				_ = json.Unmarshal(value, setting.Field(&settings)) // An output of another type is not Sluice's.
			}
		}
	}
	if settings.StatusTable != "" {
		found = append(found, settings)
	}
	return found
}
