package scaffold

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/cli/internal/merge"
	. "github.com/sluice/sluice/internal/testbed"
)

// today is the running release, without the Go files, which only make these tests slow.
func today(t *testing.T) Release {
	r := Must(Running())(t)
	maps.DeleteFunc(r.files, func(name string, _ []byte) bool { return path.Ext(name) == ".go" && name != "sluice.go" })
	r.Version = "v1.0.0"
	return r
}

// next adds an output, a make target and a module, and changes the template's description.
func next(t *testing.T) Release {
	r := today(t)
	r.Version = "v1.1.0"
	r.files[templateFile] = []byte(describe(string(r.files[templateFile]), "Newer") + "  Added:\n    Value: !Ref Logs\n")
	r.files[sourceOf["Makefile"]] = append(r.files[sourceOf["Makefile"]], "\nadded:\n\ttrue\n"...)
	r.files["go.mod"] = append(r.files["go.mod"], "require example.com/added v1.2.0\n"...)
	r.files["go.sum"] = append(r.files["go.sum"], "example.com/added v1.2.0 h1:sum=\n"...)
	delete(r.files, "sluice.go")
	return r
}

func describe(template, description string) string {
	return regexp.MustCompile(`(?m)^Description: .*$`).ReplaceAllString(template, "Description: "+description)
}

type project struct {
	t   *testing.T
	dir string
}

func newProject(t *testing.T) project {
	p := project{t, filepath.Join(t.TempDir(), "orders")}
	Must(Project{Dir: p.dir, Release: today(t)}.Write())(t)
	return p
}

// unpinnedProject is as releases made it before projects had a copy of Sluice.
func unpinnedProject(t *testing.T, template string) project {
	p, old := project{t, t.TempDir()}, Must(unpinnedFiles())(t)
	Check(t, files{
		templateFile: []byte(template), "Makefile": old["Makefile"], ".gitignore": old["gitignore"],
		"go.mod":         []byte("module example.com/orders\n\ngo 1.26.6\n"),
		"samconfig.toml": []byte("# StartingPosition=TRIM_HORIZON\nparameter_overrides = [\n  \"StartingPosition=TRIM_HORIZON\",\n]\n"),
	}.writeTo(p.dir))
	return p
}

func (p project) read(name string) string {
	return string(Must(os.ReadFile(filepath.Join(p.dir, name)))(p.t))
}

func (p project) write(name, text string) { Check(p.t, files{name: []byte(text)}.writeTo(p.dir)) }

func (p project) add(name, text string) { p.write(name, p.read(name)+text) }

// all has every file, hidden ones too.
func (p project) all() map[string]string {
	all := map[string]string{}
	Check(p.t, fs.WalkDir(os.DirFS(p.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name] = p.read(name)
		}
		return err
	}))
	return all
}

func (p project) upgrade(u Upgrade) (Outcome, error) {
	u.Dir = p.dir
	return u.Run(p.t.Context())
}

func TestAnUpgradeKeepsEditsAndCanBeRepeated(t *testing.T) {
	p := newProject(t)
	p.add(templateFile, "  Mine:\n    Value: kept\n")
	p.add("Makefile", "\nmine:\n\ttrue\n")
	p.add("go.mod", "require (\n\texample.com/mine v1.0.0\n\texample.com/added v1.1.0\n)\n")
	p.write("go.mod", regexp.MustCompile(`(alecthomas/kong) \S+`).ReplaceAllString(p.read("go.mod"), "$1 v1.999.0"))
	Check(t, os.Remove(filepath.Join(p.dir, ".gitignore")))
	Check(t, os.Chmod(filepath.Join(p.dir, templateFile), 0o600))
	before := p.all()
	changes := []string{"Makefile", "go.mod", "go.sum", templateFile, SourceDir}

	Equal(t, "a dry run's changes", Must(p.upgrade(Upgrade{To: next(t), DryRun: true}))(t).Changes, changes)
	Equal(t, "the files after a dry run", p.all(), before)

	Equal(t, "the outcome", Must(p.upgrade(Upgrade{To: next(t)}))(t),
		Outcome{From: new(today(t).Pin()), To: next(t).Pin(), Changes: changes, Written: true})
	after := p.all()
	Equal(t, "the template", after[templateFile], string(next(t).files[templateFile])+"  Mine:\n    Value: kept\n")
	Equal(t, "its permissions", Must(os.Stat(filepath.Join(p.dir, templateFile)))(t).Mode().Perm(), 0o600)
	Contains(t, after["Makefile"], "\nadded:\n\ttrue\n", "\nmine:\n\ttrue\n")
	Contains(t, after["go.mod"], module+" v1.1.0\n", "example.com/mine v1.0.0\n", "example.com/added v1.2.0\n", "kong v1.999.0")
	Equal(t, "go.sum", after["go.sum"], before["go.sum"]+"example.com/added v1.2.0 h1:sum=\n")
	Equal(t, "files that the user or the release removed", after[".gitignore"]+after[SourceDir+"/sluice.go"], "")
	Equal(t, "the number of files", len(after), len(before)-1)

	// go mod tidy removes what the project does not use.
	p.write("go.mod", strings.Replace(after["go.mod"], "example.com/added v1.2.0\n", "\n", 1))
	after = p.all()
	Equal(t, "the second outcome", Must(p.upgrade(Upgrade{To: next(t)}))(t), Outcome{From: new(next(t).Pin()), To: next(t).Pin()})
	Equal(t, "the files after that", p.all(), after)
}

func TestAConflictChangesNothingUntilItIsDecided(t *testing.T) {
	for winner, want := range map[merge.Winner]string{merge.User: "Ours", merge.Sluice: "Newer"} {
		p := newProject(t)
		p.write(templateFile, describe(p.read(templateFile), "Ours"))
		before := p.all()
		outcome := Must(p.upgrade(Upgrade{To: next(t)}))(t)
		if len(outcome.Conflicts) != 1 || outcome.Written {
			t.Fatalf("got %+v", outcome)
		}
		c := outcome.Conflicts[0]
		Equal(t, "the conflict", []string{c.File, c.Path, c.Yours, c.New},
			[]string{templateFile, "Description", "Description: Ours\n", "Description: Newer\n"})
		Equal(t, "the files", p.all(), before)

		Must(p.upgrade(Upgrade{To: next(t), Winner: &winner}))(t)
		Equal(t, "the template", p.read(templateFile), describe(string(next(t).files[templateFile]), want))
		Equal(t, "conflicts afterwards", Must(p.upgrade(Upgrade{To: next(t)}))(t).Conflicts, nil)
	}
}

// withAdditions adds a parameter, a policy statement, a property, a resource and an output to any of Sluice's templates.
func withAdditions(t *testing.T, template string) string {
	for place, addition := range map[string]string{
		`(?m)^Parameters:\n`: "$0  Team:\n    Type: String\n",
		`(?m)^( +)- PolicyName: worker\n(.*\n)+? +Statement:\n`: "$0$1      - {Effect: Allow, Action: sns:Publish, Resource: !Ref Topic}\n",
		`(?m)^  StatusTable:\n(.*\n)+?    Properties:\n`:        "$0      TableName: !Ref Team # as agreed\n",
		`\nOutputs:\n`: "\n  # Ours.\n  Topic:\n    Type: AWS::SNS::Topic\n$0",
	} {
		pattern := regexp.MustCompile(place)
		Equal(t, "places for "+addition, len(pattern.FindAllString(template, -1)), 1)
		template = pattern.ReplaceAllString(template, addition)
	}
	return template + "  TopicArn:\n    Value: !Ref Topic\n"
}

func TestEveryUnpinnedTemplateUpgrades(t *testing.T) {
	released := string(Must(os.ReadFile("../../../test/contracts/testdata/released-template.yaml"))(t))
	current, known := string(today(t).files[templateFile]), false
	for name, raw := range Must(unpinnedFiles())(t) {
		if path.Ext(name) != ".yaml" {
			continue
		}
		known = known || string(raw) == released
		t.Run(name, func(t *testing.T) {
			// test/contracts shows that today's template replaces nothing in a released stack.
			p := unpinnedProject(t, string(raw))
			outcome := Must(p.upgrade(Upgrade{To: today(t)}))(t)
			Equal(t, "the template", p.read(templateFile), current)
			Contains(t, p.read("go.mod"), "replace "+module+" => ./third_party/sluice\n")
			Equal(t, "warnings", len(outcome.Warnings), 1)
			Contains(t, outcome.Warnings[0], "line 3 of samconfig.toml sets StartingPosition=TRIM_HORIZON")

			p = unpinnedProject(t, withAdditions(t, string(raw)))
			Equal(t, "conflicts", Must(p.upgrade(Upgrade{To: today(t)}))(t).Conflicts, nil)
			Equal(t, "the edited template", factsOf(p.read(templateFile)), factsOf(withAdditions(t, current)))
			Contains(t, p.read(templateFile), " # as agreed\n", "  # Ours.\n  Topic:\n")
		})
	}
	Equal(t, "the first released template is known", known, true)
}

func TestWindowsFilesGiveTheSameResult(t *testing.T) {
	plain, windows := newProject(t), newProject(t)
	plain.write(templateFile, withAdditions(t, plain.read(templateFile)))
	for name, text := range plain.all() {
		windows.write(name, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
	}
	// The archive is no text, so git leaves it alone.
	const archive = SourceDir + "/cli/internal/scaffold/unpinned.zip"
	windows.write(archive, plain.read(archive))
	Equal(t, "the outcome", Must(windows.upgrade(Upgrade{To: next(t)}))(t), Must(plain.upgrade(Upgrade{To: next(t)}))(t))
	for _, name := range []string{templateFile, "Makefile", "go.mod", "go.sum"} {
		Equal(t, name, windows.read(name), strings.ReplaceAll(plain.read(name), "\n", "\r\n"))
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	older := next(t)
	older.Version = "v0.9.0"
	for want, c := range map[string]struct {
		file, text string
		to         Release
		forceHelps bool
	}{
		"removed (sluice.go)":           {SourceDir + "/sluice.go", "package patched\n", next(t), true},
		"removed (terraform.tfstate)":   {SourceDir + "/terraform.tfstate", "ours\n", next(t), true},
		"edited, added or removed, and": {SourceDir + "/" + pinFile, "damaged\n", next(t), true},
		"this command is the older":     {"notes.md", "", older, true},
		"not valid YAML: [2:1]":         {templateFile, "a: 1\na: 2\n", next(t), false},
		"go.mod:1: unknown directive":   {"go.mod", "modul x\n", next(t), false},
		"this folder is Sluice itself,": {"go.mod", "module " + module + "\n", next(t), false},
	} {
		p := newProject(t)
		p.write(c.file, c.text)
		before := p.all()
		_, err := p.upgrade(Upgrade{To: c.to})
		Refused(t, err, want)
		Equal(t, "the files after "+want, p.all(), before)
		_, err = p.upgrade(Upgrade{To: c.to, Force: true})
		Equal(t, "--force helps with "+want, err == nil, c.forceHelps)
	}
	_, err := unpinnedProject(t, "Resources:\n  Bucket:\n    Type: AWS::S3::Bucket\n").upgrade(Upgrade{To: today(t)})
	Refused(t, err, "not one that Sluice wrote")
}

func TestAnEditOfBothTemplatesIsNotUndone(t *testing.T) {
	p := newProject(t)
	pristine, to := p.read(templateFile), today(t)
	to.files["sluice.go"] = []byte("package newer\n")
	// A search and replace over the whole project does this.
	p.write(templateFile, describe(pristine, "Ours"))
	p.write(SourceDir+"/"+templateFile, describe(pristine, "Ours"))
	_, err := p.upgrade(Upgrade{To: to, Force: true})
	Refused(t, err, SourceDir+"/template.yaml has been edited")

	p.write(SourceDir+"/"+templateFile, pristine)
	Must(p.upgrade(Upgrade{To: to}))(t)
	Equal(t, "the template", p.read(templateFile), describe(pristine, "Ours"))
}

func TestAMissingCopyIsWarnedOf(t *testing.T) {
	p := newProject(t)
	Check(t, os.RemoveAll(filepath.Join(p.dir, SourceDir)))
	Contains(t, strings.Join(Must(p.upgrade(Upgrade{To: next(t)}))(t).Warnings, "\n"), SourceDir+" is missing")
}

func TestAnUpgradeThatWasKilledIsFinishedByTheNext(t *testing.T) {
	whole := newProject(t)
	whole.write(templateFile, withAdditions(t, whole.read(templateFile)))
	Must(whole.upgrade(Upgrade{To: next(t)}))(t)
	killed := newProject(t)
	for _, name := range []string{templateFile, "Makefile", "go.mod", "go.sum"} {
		killed.write(name, whole.read(name))
	}
	Must(killed.upgrade(Upgrade{To: next(t)}))(t)
	Equal(t, "the files", killed.all(), whole.all())
}

func TestAFailedMoveIsTakenBack(t *testing.T) {
	p := newProject(t)
	before := p.all()
	Refused(t, replace(p.dir, files{"Makefile": []byte("new"), "no folder/file": nil}, nil), "the project is unchanged")
	Equal(t, "the files", p.all(), before)
}

func TestWarnings(t *testing.T) {
	p := unpinnedProject(t, string(today(t).files[templateFile]))
	p.add("go.mod", "require "+module+" v0.0.0\nreplace "+module+" v0.0.0 => ../clone\n")
	p.write("vendor/modules.txt", "# old\n")
	p.write("samconfig.toml", `parameter_overrides = "ShardCount=\"0\" StartingPosition=\"TRIM_HORIZON\""`)
	outcome := Must(p.upgrade(Upgrade{To: today(t)}))(t)
	Contains(t, strings.Join(outcome.Warnings, "\n"), "from ../clone", "go mod vendor", "line 1 of samconfig")
	Equal(t, "go.mod still names the clone", strings.Contains(p.read("go.mod"), "../clone"), false)

	const yours = "Conditions:\n  Old: x\nResources:\n  Mine:\n    Condition: Old\n"
	const updated = "Resources:\n  Alarm: {Type: A}\n  Board:\n    Body: !Sub '${Alarm.Arn} ${AWS::Region}'\n"
	warnings := brokenReferences("Resources:\n  Mine:\n    Condition: Old\n  Board:\n    Body: !Sub '${Alarm.Arn}'\n", yours, updated)
	Equal(t, "broken references", len(warnings), 2)
	Contains(t, strings.Join(warnings, "\n"), "refers to Alarm, which you have removed", "refer to Old, which Sluice's template no longer has")
}

func TestAGlobalThatTheWorkerNowSetsIsWarnedOf(t *testing.T) {
	// The worker has always had a Timeout of its own, and still has no Description.
	const globals = "Globals:\n  Function:\n    Tracing: Active\n    Timeout: 5\n    Description: ours\n"
	p := unpinnedProject(t, string(Must(unpinnedFiles())(t)["12-59f02c3.yaml"])+globals)
	p.write("samconfig.toml", "")
	warnings := Must(p.upgrade(Upgrade{To: today(t)}))(t).Warnings
	Equal(t, "warnings", len(warnings), 1)
	Contains(t, strings.Join(warnings, "\n"), "sets Tracing under Globals")
}

func TestAProjectGetsWhatItNeedsAndNoTests(t *testing.T) {
	r := Must(Running())(t)
	for name := range r.files {
		Equal(t, name+" is a test's", strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testdata"), false)
	}
	for _, entry := range Must(os.ReadDir("../../../deploy/terraform"))(t) {
		if name := "deploy/terraform/" + entry.Name(); entry.Name()[0] != '.' && !strings.Contains(name, ".tfstate") {
			Equal(t, name+" is copied (see source.go and neededKinds)", r.files[name] != nil, true)
		}
	}
	// Existing projects have these files at these places.
	const common = "cli/internal/scaffold/common/"
	for _, name := range []string{"template.yaml", common + "Makefile.tmpl", common + ".gitignore.tmpl"} {
		Equal(t, name+" is there, and has no placeholder", r.files[name] != nil && !strings.Contains(string(r.files[name]), "{{."), true)
	}
}
