package merge

import (
	"strings"
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

const original = `Parameters:
  Size:
    Type: Number

Resources:
  # The worker's role.
  Role:
    Properties:
      Statement:
        - Sid: Table
          Action: [db:Get, db:Put]
          Resource: table
        - !If
          - HasKey
          - Sid: Key
            Effect: Allow
            Resource: key
          - !Ref AWS::NoValue
        - {Effect: Deny, Action: all}

  Worker:
    Properties:
      Timeout: 60
      Memory: 128
      Fast: true
      Source: !If
        - FansOut
        - consumer
        - stream
      Body: |
        one
        # two
        three
        four

Outputs:
  Name:
    Value: !Ref Worker
`

// edits are pairs of a text in the original and what takes its place.
type edits []string

func (e edits) of(t *testing.T, text string) string {
	t.Helper()
	for i := 0; i < len(e); i += 2 {
		Equal(t, "how often the text has "+e[i], strings.Count(text, e[i]), 1)
		text = strings.Replace(text, e[i], e[i+1], 1)
	}
	return text
}

func TestBothSidesChangesAreKept(t *testing.T) {
	const deny = "        - {Effect: Deny, Action: all}\n"
	for name, c := range map[string]struct{ yours, sluice, want edits }{
		"neighbouring lines": {yours: edits{"Timeout: 60", "Timeout: 90 # slow API"}, sluice: edits{"Memory: 128", "Memory: 256"}},
		"a resource each, at the end": {
			yours:  edits{"\nOutputs:", "\n  # Ours.\n  Mine:\n    Type: Topic\n\nOutputs:"},
			sluice: edits{"four\n", "four\n      Tracing: on\n\n  Dashboard:\n    Type: Board\n"},
		},
		"a property where Sluice adds a resource": {
			yours: edits{"four\n", "four\n      Layers: [a]\n"}, sluice: edits{"\nOutputs:", "\n  Dashboard:\n    Type: Board\n\nOutputs:"},
		},
		"an output each": {
			yours: edits{"!Ref Worker\n", "!Ref Worker\n  Mine: {Value: a}\n"}, sluice: edits{"!Ref Worker\n", "!Ref Worker\n  New: {Value: b}\n"},
		},
		"a statement each": {
			yours: edits{deny, deny + "        - Effect: Allow\n          Action: mine\n"}, sluice: edits{deny, deny + "        - Sid: New\n"},
		},
		"inside a statement": {yours: edits{"Resource: table", "Resource: ours"}, sluice: edits{"db:Put]", "db:Put, db:Query]"}},
		"inside an !If":      {yours: edits{"Resource: key", "Resource: ours"}, sluice: edits{"Effect: Allow", "Effect: Audit"}},
		"two branches":       {yours: edits{"- consumer", "- ours"}, sluice: edits{"- stream", "- arn"}},
		"a long string":      {yours: edits{"one\n", "1\n"}, sluice: edits{"four\n", "4\n"}},
		"a removal each":     {yours: edits{"      Timeout: 60\n", ""}, sluice: edits{"      Memory: 128\n", ""}},
		"lines commented out": {
			yours: edits{"      Timeout: 60\n", "#      Timeout: 60\n"}, sluice: edits{"Memory: 128", "Memory: 256", "worker's role", "role"},
		},
		"the same change": {
			yours: edits{"60", "90", "Number", "String"}, sluice: edits{"60", "90"}, want: edits{"60", "90", "Number", "String"},
		},
		"one list of actions": {
			yours: edits{"[db:Get, db:Put]", `[db:Put, "*"]`}, sluice: edits{"db:Put]", "db:Put, db:Query]"},
			want: edits{"[db:Get, db:Put]", `[db:Put, db:Query, "*"]`},
		},
		"a section each": {
			yours: edits{"Outputs:", "Rules:\n  Mine: a\nOutputs:"}, sluice: edits{"Outputs:", "Rules:\n  New: b\nOutputs:"},
			want: edits{"Outputs:", "Rules:\n  New: b\n  Mine: a\nOutputs:"},
		},
		"only another spelling": {
			yours: edits{"Value: !Ref Worker", `Value: {Ref: "Worker"}`}, sluice: edits{"!Ref Worker", "!Ref Role"},
			want: edits{"!Ref Worker", "!Ref Role"},
		},
		"only another case": {
			yours: edits{"Fast: true", "Fast: True"}, sluice: edits{"Fast: true", "Fast: false"}, want: edits{"Fast: true", "Fast: false"},
		},
		"another indentation": {
			yours:  edits{"  Size:\n    Type: Number", "    Size:\n        Type: Number"},
			sluice: edits{"Number\n", "Number\n    Default: 1\n  New:\n    Type: String\n"},
			want:   edits{"  Size:\n    Type: Number\n", "    Size:\n        Type: Number\n        Default: 1\n    New:\n      Type: String\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := Sides{original, c.yours.of(t, original), c.sluice.of(t, original)}
			want := c.want.of(t, original)
			if c.want == nil {
				want = c.sluice.of(t, s.Yours)
			}
			merged, conflicts, err := Template(t.Context(), s, User)
			Check(t, err)
			Equal(t, "conflicts", conflicts, nil)
			Equal(t, "the template", merged, want)

			// An upgrade that was cut short is run again on its own result.
			again, conflicts, err := Template(t.Context(), Sides{original, merged, s.New}, User)
			Check(t, err)
			Equal(t, "conflicts the second time", conflicts, nil)
			Equal(t, "the template the second time", again, want)
		})
	}
}

func TestConflictsAreNamed(t *testing.T) {
	for path, c := range map[string]struct{ yours, sluice edits }{
		"Resources.Worker.Properties.Timeout":              {edits{"60", "90"}, edits{"60", "120"}},
		"Resources.Worker.Properties.Memory":               {edits{"128", "128 # as agreed"}, edits{"128", "256"}},
		"Resources.Worker.Properties.Body":                 {edits{"three", "3"}, edits{"three", "III"}},
		"Resources.Worker.Properties.Source":               {edits{"- consumer", "- ours"}, edits{"- consumer", "- arn"}},
		"Resources.Role.Properties.Statement.Key.Resource": {edits{"Resource: key", "Resource: ours"}, edits{"Resource: key", "Resource: k"}},
		"Resources.Role.Properties.Statement":              {edits{"Action: all", "Action: ours"}, edits{"Effect: Deny", "Effect: Audit"}},
		"Resources.Role.Properties.Statement.Table.Condition": {
			edits{"table\n", "table\n          Condition: a\n"}, edits{"table\n", "table\n          Condition: b\n"},
		},
		"Resources.Board": {
			edits{"\nOutputs:", "  Board:\n    Type: Ours\n\nOutputs:"}, edits{"\nOutputs:", "  Board:\n    Size: 1\n\nOutputs:"},
		},
		"Outputs.Name": {edits{"!Ref Worker", "ours"}, edits{"  Name:\n    Value: !Ref Worker\n", "  Name: b\n"}},
		"Parameters":   {edits{"Parameters:\n  Size:\n    Type: Number\n", ""}, edits{"Number", "String"}},
	} {
		t.Run(path, func(t *testing.T) {
			s := Sides{original, c.yours.of(t, original), c.sluice.of(t, original)}
			for winner, want := range map[Winner]string{User: s.Yours, Sluice: s.New} {
				merged, conflicts, err := Template(t.Context(), s, winner)
				Check(t, err)
				if len(conflicts) != 1 || conflicts[0].Path != path {
					t.Fatalf("got the conflicts %+v", conflicts)
				}
				Equal(t, "the template", merged, want)
			}
		})
	}
}

func TestBothFormsOfGetAttMeanTheSame(t *testing.T) {
	const updated = "Value: !GetAtt Queue.Arn\n"
	for _, yours := range []string{"Value: !GetAtt [Role, Arn]\n", "Value:\n  Fn::GetAtt:\n  - Role\n  - Arn\n"} {
		merged, conflicts, err := Template(t.Context(), Sides{"Value: !GetAtt Role.Arn\n", yours, updated}, User)
		Check(t, err)
		Equal(t, "conflicts", conflicts, nil)
		Equal(t, "the template", merged, updated)
	}
}

func TestAStatementMayBeNamedAfterItsCondition(t *testing.T) {
	const text = "Statement:\n  - !If\n    - Traces\n    - Sid: Traces\n      Effect: Allow\n      Resource: all\n    - none\n"
	yours, sluice := edits{"all", "ours"}, edits{"Allow", "Audit"}
	merged, conflicts, err := Template(t.Context(), Sides{text, yours.of(t, text), sluice.of(t, text)}, User)
	Check(t, err)
	Equal(t, "conflicts", conflicts, nil)
	Equal(t, "the template", merged, sluice.of(t, yours.of(t, text)))
}

func TestJSONIsRefused(t *testing.T) {
	_, _, err := Template(t.Context(), Sides{original, "{\n  \"Resources\": {}\n}\n", original + "New: a\n"}, User)
	Refused(t, err, "convert it from JSON")
}

func TestText(t *testing.T) {
	s := Sides{"a\nb\nc\nd\ne\nf\n", "A\nb\nc\nmine\ne\nf\nmy end\n", "a\nb\nc\nnew\ne\nf\nnew end\n"}
	for winner, want := range map[Winner]string{User: "mine", Sluice: "new"} {
		merged, conflicts, err := Text(t.Context(), s, winner)
		Check(t, err)
		Equal(t, "the text", merged, "A\nb\nc\n"+want+"\ne\nf\nnew end\nmy end\n")
		Equal(t, "conflicts", conflicts, []Conflict{{Sides: Sides{"d\n", "mine\n", "new\n"}}})
	}
	t.Setenv("PATH", t.TempDir())
	_, _, err := Text(t.Context(), s, User)
	Refused(t, err, "needs git")
}
