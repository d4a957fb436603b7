package scaffold

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// sam deploy --guided saves the setting as StartingPosition=\"TRIM_HORIZON\".
var fixedStart = regexp.MustCompile(`^[^#]*\bStartingPosition\W{1,20}(ParameterValue\W+)?TRIM_HORIZON`)

// settingsWarnings finds the line that earlier releases put into samconfig.toml. The settings are the user's, so it only warns.
func settingsWarnings(dir string) []string {
	var warnings []string
	for _, name := range []string{"samconfig.toml", "samconfig.yaml", "samconfig.yml"} {
		raw, _ := os.ReadFile(filepath.Join(dir, name)) //nolint:gosec // The user names the folder. A missing file has no such line.
		for i, line := range strings.Split(decode(raw), "\n") {
			if fixedStart.MatchString(line) {
				warnings = append(warnings, fmt.Sprintf("line %d of %s sets StartingPosition=TRIM_HORIZON. If the stack was deployed with "+
					"another value, as in a cutover, the next sam deploy would replace its mapping. "+
					"Remove that setting, and the stack keeps the value that it has", i+1, name))
			}
		}
	}
	return warnings
}

var reference = regexp.MustCompile(`\.(?:Ref|Condition|DependsOn|Fn::GetAtt|Fn::If|Fn::FindInMap)\.?=(\w+)(?:\.|$)|\$\{(\w+)[.}]`)

// brokenReferences finds what one side has removed from the template while the other side has begun to use it.
func brokenReferences(merged, yours, updated string) []string {
	sections := []string{".Parameters.", ".Conditions.", ".Mappings.", ".Resources."}
	inMerged, inYours, inUpdated := namesUnder(merged, sections...), namesUnder(yours, sections...), namesUnder(updated, sections...)
	warnings := map[string]bool{}
	for fact := range factsOf(merged) {
		for _, found := range reference.FindAllStringSubmatch(fact, -1) {
			switch name := found[1] + found[2]; {
			case inMerged[name]:
			case inUpdated[name]:
				warnings[fmt.Sprintf("%s now refers to %s, which you have removed, so sam deploy will refuse it. "+
					"Copy %[2]s from %s/%[1]s, or remove the references to it", templateFile, name, SourceDir)] = true
			case inYours[name]:
				warnings[fmt.Sprintf("your entries in %s refer to %s, which Sluice's template no longer has, so sam deploy will refuse it. "+
					"Change those references", templateFile, name)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(warnings))
}

// overriddenGlobals finds the settings that the worker took from SAM's Globals, and that the merged template sets on the worker itself.
func overriddenGlobals(merged, yours string) []string {
	const globals, worker = ".Globals.Function.", ".Resources.Worker.Properties."
	before, after := namesUnder(yours, worker), namesUnder(merged, worker)
	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(namesUnder(yours, globals))) {
		if after[name] && !before[name] {
			warnings = append(warnings, fmt.Sprintf("%s sets %s under Globals. The resource Worker now has its own %[2]s, "+
				"which SAM uses in place of yours. Check that value before you deploy", templateFile, name))
		}
	}
	return warnings
}

// namesUnder gives the names of the entries at some places in a template, such as ".Globals.Function.".
func namesUnder(template string, places ...string) map[string]bool {
	names := map[string]bool{}
	for fact := range factsOf(template) {
		for _, place := range places {
			if rest, found := strings.CutPrefix(fact, place); found {
				names[rest[:strings.IndexAny(rest, ".=")]] = true
			}
		}
	}
	return names
}
