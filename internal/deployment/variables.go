package deployment

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// A value runs to the next comma that a name and an equals sign follow, so it may contain other commas.
var variableStart = regexp.MustCompile(`(?:^|,)\s*([A-Za-z_]\w*)=`)

// ExportVariables puts the deployment's own variables, NAME=value,OTHER=value, into the environment, where
// the pipeline and a transform read them. They travel as one setting because a template cannot build a map.
func (s Settings) ExportVariables() error {
	starts := variableStart.FindAllStringSubmatchIndex(s.Variables, -1)
	if s.Variables != "" && (starts == nil || starts[0][0] != 0) {
		return fmt.Errorf("%s must have the form NAME=value,OTHER=value", Variables.Variable)
	}
	for i, start := range starts {
		end := len(s.Variables)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		name := s.Variables[start[2]:start[3]]
		if strings.HasPrefix(name, "AWS_") || slices.ContainsFunc(All, func(setting Setting) bool { return setting.Variable == name }) {
			return fmt.Errorf("%s may not set %s, which belongs to AWS or to Sluice", Variables.Variable, name)
		}
		if err := os.Setenv(name, s.Variables[start[1]:end]); err != nil {
			return fmt.Errorf("%s: %s: %w", Variables.Variable, name, err)
		}
	}
	return nil
}
