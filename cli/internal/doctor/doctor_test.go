package doctor

import (
	"slices"
	"strings"
	"testing"

	alarmtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator/account"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestSoundDeploymentsGetNoComplaint(t *testing.T) {
	for name, change := range map[string]func(*patient){
		"as the template makes it": func(*patient) {},
		"known by its table alone": func(p *patient) { p.Settings = deployment.Settings{Table: p.Table, PipelineFile: p.PipelineFile} },
		"with no pipeline":         func(p *patient) { p.configure(deployment.PipelineFile, "") },
		"with a TTL":               func(p *patient) { p.deploy(withTTL); p.expire(p.Table, "until") },
		"with another table":       func(p *patient) { p.deploy(toOther + `set: {id: "{n}00"}`) },
		"with a secret":            func(p *patient) { p.useSecret() },
		"with a header's variable": func(p *patient) {
			p.callWith("${env:DOCTORS_TOKEN}")
			p.variables["PIPELINE_VARIABLES"] = "DOCTORS_TOKEN=t"
		},
		"with no parking and no events": func(p *patient) { p.variables["PARK_QUEUE_URL"], p.variables["EVENT_BUS_NAME"] = "", "" },
		"behind an alias":               func(p *patient) { *p.mapping.FunctionArn += ":live" },
		"with enough concurrency":       func(p *patient) { p.reserved = new(int32(6)) },
		"with enough write units":       func(p *patient) { p.described[p.Table] = writeUnits(20) },
		"with a maximum removed": func(p *patient) {
			p.described[p.Table] = members{"OnDemandThroughput": members{"MaxWriteRequestUnits": -1}}
		},
		"with a key that the role may use": func(p *patient) { p.described[p.Stream] = members{"KeyId": customerKey} },
		"with AWS's key": func(p *patient) {
			p.described[p.Stream] = members{"KeyId": "alias/aws/kinesis"}
			p.forbid("kms:", account.Decision{})
		},
		"beside a disabled handler": func(p *patient) {
			p.oldHandler("TABLE_NAME", p.Table)
			p.theirs.State = new("Disabled")
		},
		"beside the mapping of a deleted function": func(p *patient) {
			p.oldHandler("TABLE_NAME", p.Table)
			delete(p.functions, "neighbour")
		},
		"with one topic that is heard": func(p *patient) {
			p.eachAlarm(func(a *alarmtypes.MetricAlarm) { a.AlarmActions = []string{topic + "-gone", topic} })
		},
	} {
		Equal(t, name, complaints(examine(t, change)), nil)
	}
}

// TestBrokenDeployments examines each deployment twice: once with every permission, and once without the read that shows the fault.
func TestBrokenDeployments(t *testing.T) {
	all := slices.Concat(brokenMappings, brokenNeighbours, brokenFunctions, brokenPipelines, brokenStorage, brokenRoles, brokenAlarms)
	for _, c := range all {
		t.Run(c.name, func(t *testing.T) {
			parts := strings.Split(c.want, " | ")
			_, check, _ := strings.Cut(parts[0], ": ")
			var found, others []string
			for _, f := range examine(t, c.spoil).Findings {
				switch heading := string(f.Verdict) + ": " + f.Check; {
				case heading == parts[0]:
					found = append(found, line(f))
				case f.Check == check && f.Verdict == OK && !c.partly:
					t.Errorf("beside the complaint, the check says %s", line(f))
				case f.Verdict == Fault || f.Verdict == Warning:
					others = append(others, heading)
				}
			}
			Contains(t, strings.Join(found, "\n"), parts...)
			Equal(t, "the other faults and warnings", strings.Join(slices.Compact(others), ", "), c.also)

			var verdicts []Verdict
			blind := examine(t, func(p *patient) {
				c.spoil(p)
				p.denied = c.read
			})
			for _, f := range blind.Findings {
				if f.Check == check {
					verdicts = append(verdicts, f.Verdict)
				}
			}
			Equal(t, "the verdicts without "+c.read, slices.Compact(verdicts), []Verdict{NotChecked})
		})
	}
}

func TestWithoutPermissionNothingIsOK(t *testing.T) {
	report := examine(t, func(p *patient) { p.denied, p.PipelineFile = "*", "" })
	Equal(t, "checks that were not made", report.Count(NotChecked), len(report.Findings))
}

func TestADeniedReadIsNoFaultAndNamesItsPermission(t *testing.T) {
	for _, action := range []string{
		listMappings, "lambda:GetFunction", describeStream, describeTable, describeTTL, getQueue, listBucket, describeSecret, describeBus,
		simulateRole, describeAlarms, getTopic, "dynamodb:Scan", "dynamodb:Query",
	} {
		report := examine(t, func(p *patient) {
			p.useSecret()
			p.denied = action
		})
		Equal(t, "faults and warnings without "+action, report.Count(Fault)+report.Count(Warning), 0)
		Contains(t, strings.Join(complaints(report), "\n"), action)
	}
}

func TestTheDataTableIsLeftAloneWhenItIsNamedAsTheStatusTable(t *testing.T) {
	admit(t, Options{}, func(p *patient) {
		p.configure(deployment.StatusTable, p.Table)
		report, d := p.examine()
		report.Probe(p.T.Context(), d, 0, nil)
		all := strings.Join(complaints(report), "\n")
		Equal(t, "a remedy changes the table", strings.Contains(all, "aws dynamodb"), false)
		Equal(t, "scans", p.calls["dynamodb:Scan"], 0)
		Contains(t, all, "not_checked: probe: none was sent")
		p.WantItems()
	})
}

func TestAnOldHandlerIsNeverTakenForTheWorker(t *testing.T) {
	report := examine(t, func(p *patient) {
		p.oldHandler("TABLE_NAME", p.Table)
		p.theirs.FunctionResponseTypes, p.neighbour.Runtime = nil, types.RuntimePython312
		p.mapping.EventSourceArn, p.parked.EventSourceArn = nil, nil
	})
	all := strings.Join(complaints(report), "\n")
	Contains(t, all, "fault: one mapping", "CreateMapping=true")
	Equal(t, "a remedy changes the old handler", strings.Contains(all, "neighbour"), false)
}

func TestTheWorkersResourcesAreCheckedWhateverTheCommandNames(t *testing.T) {
	got := complaints(examine(t, func(p *patient) { p.variables["DLQ_URL"] += "x" }))
	Contains(t, strings.Join(got, "\n"), "fault: settings", "Do not change the worker", "fault: dead-letter queue")
}
