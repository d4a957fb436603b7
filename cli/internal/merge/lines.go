package merge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

var conflictMarkers = regexp.MustCompile(`(?ms)^<{7} yours\n(.*?)^\|{7} original\n(.*?)^={7}\n(.*?)^>{7} new\n`)

// Text merges plain text, in which every line ends with a newline. Where both sides have only added lines at one place,
// it keeps both additions.
func Text(ctx context.Context, s Sides, winner Winner) (string, []Conflict, error) {
	marked, err := mergeFile(ctx, s)
	var conflicts []Conflict
	merged := conflictMarkers.ReplaceAllStringFunc(marked, func(found string) string {
		parts := conflictMarkers.FindStringSubmatch(found)
		hunk := Sides{Yours: parts[1], Original: parts[2], New: parts[3]}
		if hunk.Original == "" {
			return hunk.New + hunk.Yours
		}
		conflicts = append(conflicts, Conflict{Sides: hunk})
		return winner.pick(hunk)
	})
	return merged, conflicts, err
}

// mergeFile returns git's merge, with its markers around each conflict.
func mergeFile(ctx context.Context, s Sides) (string, error) {
	if text, done := s.oneSided(); done {
		return text, nil
	}
	dir, err := os.MkdirTemp("", "sluice-merge-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // A temporary folder that stays does no harm.
	for name, text := range map[string]string{"yours": s.Yours, "original": s.Original, "new": s.New} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	var stderr bytes.Buffer
	git := exec.CommandContext(ctx, "git", "merge-file", "--stdout", "--diff3", "yours", "original", "new")
	git.Dir, git.Stderr = dir, &stderr
	out, err := git.Output()
	// The exit code is the number of conflicts.
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || !conflictMarkers.Match(out)) {
		return "", fmt.Errorf("merging your edits needs git, which failed: %w %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}
