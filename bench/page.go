package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// publish puts a part's table in the page. The chart is drawn from the page, so the two cannot disagree.
func publish(file, heading string, results table) error {
	text, err := replaceTable(file, heading, results)
	if err != nil {
		return err
	}
	chart, err := drawChart(text)
	if err != nil {
		return err
	}
	return os.WriteFile(strings.TrimSuffix(file, filepath.Ext(file))+".svg", chart, 0o644)
}

// replaceTable rewrites the table under a heading of a file, and returns the file's new text.
func replaceTable(file, heading string, results table) (string, error) {
	old, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	start, end, err := findTable(string(old), heading)
	if err != nil {
		return "", err
	}
	text := string(old[:start]) + results.String() + string(old[end:])
	return text, os.WriteFile(file, []byte(text), 0o644)
}

// findTable locates the first table between a heading and the next.
func findTable(text, heading string) (start, end int, _ error) {
	match := regexp.MustCompile(`(?m)^#+ ` + regexp.QuoteMeta(heading) + `\n(?:[^#|\n].*\n|\n)*((?:\|.*\n)+)`).FindStringSubmatchIndex(text)
	if match == nil {
		return 0, 0, fmt.Errorf("the page has no table under the heading %q", heading)
	}
	return match[2], match[3], nil
}
