// Package manual checks the README and the pages under docs.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

const root = "../.."

var (
	code       = regexp.MustCompile("(?ms)^ *```.*?^ *```$|`[^`\n]*`|(?-s:^(    |\t).*$)")
	fence      = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	linkTarget = regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug  = regexp.MustCompile(`[^a-z0-9_ -]`)
)

func pages(t *testing.T) []string {
	return append(Must(filepath.Glob(root+"/docs/*.md"))(t), root+"/README.md", root+"/CONTRIBUTING.md")
}

func read(t *testing.T, page string) string { return string(Must(os.ReadFile(page))(t)) }

// anchors names a page's headings as GitHub does.
func anchors(text string) (names []string) {
	for _, found := range heading.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
		names = append(names, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return names
}

func TestEachLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range linkTarget.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target, anchor := page, link[2]
			if strings.HasPrefix(link[1], "https://") {
				continue
			} else if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s: the link %s leads nowhere", page, link[0])
			}
		}
	}
}

func TestTheReadmeListsEachPage(t *testing.T) {
	for _, page := range Must(filepath.Glob(root + "/docs/*.md"))(t) {
		if link := "(docs/" + filepath.Base(page) + ")"; !strings.Contains(read(t, root+"/README.md"), link) {
			t.Errorf("the README has no link %s", link)
		}
	}
}

func TestTheGlossaryHasAtMost15Words(t *testing.T) {
	const headerRows, most = 2, 15
	if words := strings.Count(read(t, root+"/docs/glossary.md"), "\n|") - headerRows; words < 1 || words > most {
		t.Errorf("the glossary has %d words", words)
	}
}

// enginesWords has those of architecture.md that a user's page would hardly use in their everyday sense.
var enginesWords = regexp.MustCompile(`(?i)\b((the|a|its|'s) marks?|(un)?settle[sd]?|ledgers?|stamps?|leases?|lanes?|tenures?|` +
	`drain(s|ed|ing)?|pace[sd]?|shut out|redeliver(y|ies)|late writes?|doubt(s|ful)?|one-by-one|chunks?|payers?|riders?|footprints?|` +
	`witness(es)?|discharges?|overtaken|turned away|(\w+\s)?letters?)\b`)

func TestUsersPagesDoWithoutTheEnginesWords(t *testing.T) {
	forContributors := []string{"architecture.md", "formats.md", "CONTRIBUTING.md"}
	for _, page := range pages(t) {
		if slices.Contains(forContributors, filepath.Base(page)) {
			continue
		}
		prose := linkTarget.ReplaceAllString(code.ReplaceAllString(read(t, page), ""), "]")
		for _, word := range enginesWords.FindAllString(strings.ReplaceAll(prose, "dead-letter", "dead letter"), -1) {
			if !strings.HasPrefix(strings.ToLower(word), "dead") {
				t.Errorf("%s says %q: use a plain word, or one of the glossary", page, word)
			}
		}
	}
}
