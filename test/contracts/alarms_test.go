package contracts

import (
	"bytes"
	"encoding/json"
	"errors"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/consumer"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/cloudformation"
)

// everyAlarm turns on those that are optional.
var everyAlarm = parameters{"AlarmTopicArn": "topic", "UnmatchedAlarmPercent": "10", "MissedAlarmPercent": "10"}

type metric struct {
	Namespace, MetricName string
	Dimensions            []struct{ Name, Value string }
}

// String is the metric's whole name, such as AWS/Lambda Errors of ${Worker}.
func (m metric) String() string {
	return m.Namespace + " " + m.MetricName + " of " + m.Dimensions[0].Value
}

type alarm struct {
	metric
	Statistic string
	Metrics   []struct {
		ID, Expression string
		MetricStat     struct{ Metric metric }
	}
	Threshold                            float64 `json:",string"`
	ComparisonOperator, TreatMissingData string
	AlarmActions, OKActions              []string
}

func alarmsOf(stack cloudformation.Stack) map[string]alarm {
	alarms := map[string]alarm{}
	for name, resource := range stack.Resources {
		if resource.Type == "AWS::CloudWatch::Alarm" {
			alarms[name] = cloudformation.Convert[alarm](resource.Properties)
		}
	}
	return alarms
}

// readings is the value that each metric has in every period. A metric that is left out reports nothing.
type readings map[string]float64

// fires follows CloudWatch's rules for readings that stay the same for as long as the alarm looks back.
func (a alarm) fires(t *testing.T, of readings) bool {
	value, reported := a.value(t, of)
	if !reported {
		return a.TreatMissingData == "breaching"
	}
	return map[string]bool{
		"GreaterThanThreshold":          value > a.Threshold,
		"GreaterThanOrEqualToThreshold": value >= a.Threshold,
		"LessThanThreshold":             value < a.Threshold,
	}[a.ComparisonOperator]
}

func (a alarm) value(t *testing.T, of readings) (_ float64, reported bool) {
	if a.Metrics == nil {
		value, reported := of[a.String()]
		if a.Statistic == "SampleCount" {
			value = 1
		}
		return value, reported
	}
	inputs := readings{}
	for _, input := range a.Metrics[1:] {
		if value, reported := of[input.MetricStat.Metric.String()]; reported {
			inputs[input.ID] = value
		}
	}
	result := inputs.evaluate(Must(parser.ParseExpr(a.Metrics[0].Expression))(t))
	value, _ := constant.Float64Val(result)
	return value, result.Kind() != constant.Unknown
}

// evaluate knows as much of CloudWatch's metric math as the template uses. That much is also Go's syntax.
func (r readings) evaluate(expression ast.Expr) constant.Value {
	switch e := expression.(type) {
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, token.FLOAT, 0)
	case *ast.ParenExpr:
		return r.evaluate(e.X)
	case *ast.Ident:
		if value, reported := r[e.Name]; reported {
			return constant.MakeFloat64(value)
		}
		return constant.MakeUnknown()
	case *ast.BinaryExpr:
		if e.Op.Precedence() == token.EQL.Precedence() {
			return constant.MakeBool(constant.Compare(r.evaluate(e.X), e.Op, r.evaluate(e.Y)))
		}
		return constant.BinaryOp(r.evaluate(e.X), e.Op, r.evaluate(e.Y))
	case *ast.CallExpr:
		switch name, first := types.ExprString(e.Fun), r.evaluate(e.Args[0]); {
		case name == "FILL" && first.Kind() != constant.Unknown:
			return first
		case name == "FILL", name == "IF" && constant.BoolVal(first):
			return r.evaluate(e.Args[1])
		case name == "IF":
			return r.evaluate(e.Args[2])
		}
	}
	panic("unknown metric math: " + types.ExprString(expression))
}

func TestEachStallFiresAnAlarm(t *testing.T) {
	const (
		arrived   = "AWS/Kinesis IncomingRecords of ${Stream}"
		polled    = "AWS/Lambda PolledEventCount of ${Mapping}"
		invoked   = "AWS/Lambda InvokedEventCount of ${Mapping}"
		failed    = "AWS/Lambda FailedInvokeEventCount of ${Mapping}"
		throttled = "AWS/Lambda Throttles of ${Worker}"
		theirs    = "arn:aws:kinesis:us-east-1:111111111111:stream/theirs"
	)
	documents := func(written, skipped float64, name string, value float64) readings {
		r := readings{polled: 9}
		for name, value := range (readings{"Written": written, "Superseded": 0, "Skipped": skipped, name: value}) {
			r["Sluice "+name+" of ${Worker}"] = value
		}
		return r
	}
	for _, c := range []struct {
		name  string
		given parameters
		of    readings
		want  string
	}{
		{"all is well", everyAlarm, readings{arrived: 9, polled: 9, invoked: 9, failed: 0}, ""},
		{"the stream is idle", everyAlarm, readings{polled: 0}, ""},
		{"a batch is handed back in part", nil, readings{arrived: 9, polled: 9, invoked: 12, failed: 3}, ""},
		{"the mapping is paused, or may not use the stream's key", nil, readings{arrived: 9}, "NotReadingAlarm StalledAlarm"},
		{"the mapping of a quiet stream is paused", nil, readings{}, "NotReadingAlarm"},
		{"the mapping reads, and invokes nothing", nil, readings{arrived: 9, polled: 9}, "StalledAlarm"},
		{"Lambda cannot start the function", nil, readings{arrived: 9, polled: 9, invoked: 9, failed: 9}, "StalledAlarm"},
		{"there is no concurrency", nil, readings{arrived: 9, polled: 9, invoked: 9, throttled: 1}, "ThrottledInvocationsAlarm"},
		{"there is no mapping", parameters{"CreateMapping": "false"}, readings{arrived: 9}, "NotReadingAlarm StalledAlarm"},
		{"another account's stream is not read", parameters{"ExistingStreamArn": theirs}, readings{}, "NotReadingAlarm"},
		{
			"a stream that was given by its ARN is stalled", parameters{"ExistingStreamArn": theirs},
			readings{"AWS/Kinesis IncomingRecords of theirs": 9, polled: 9}, "StalledAlarm",
		},
		{"a parcel keeps failing", nil, documents(0, 0, "ParcelsFailed", 1), "FailingParcelsAlarm"},
		{"a few documents match no route", everyAlarm, documents(91, 9, "Unmatched", 9), ""},
		{"many documents match no route", everyAlarm, documents(90, 10, "Unmatched", 10), "UnmatchedAlarm"},
		{"many documents match no route, and nobody has asked", nil, documents(0, 10, "Unmatched", 10), ""},
		{"many writes miss their item", everyAlarm, documents(50, 50, "Missed", 50), "MissedAlarm"},
	} {
		var firing []string
		for name, a := range alarmsOf(stackOf(t, c.given)) {
			if a.fires(t, c.of) {
				firing = append(firing, name)
			}
		}
		slices.Sort(firing)
		Equal(t, "the alarms when "+c.name, strings.Join(firing, " "), c.want)
	}
}

func TestEachAlarmSaysWhenItFiresAndClearsAndIsInTheManual(t *testing.T) {
	manual := string(Must(os.ReadFile("../../docs/alarms.md"))(t))
	for name, a := range alarmsOf(stackOf(t, everyAlarm)) {
		Equal(t, name+"'s actions", [][]string{a.AlarmActions, a.OKActions}, [][]string{{"topic"}, {"topic"}})
		Contains(t, manual, "| `"+name+"` |")
	}
}

func TestAlarmsAndDashboardUseOnlyMetricsThatTheWorkerSends(t *testing.T) {
	var sent bytes.Buffer
	Check(t, consumer.Summary{Outcomes: map[change.Outcome]int{change.Parked: 1}, Unmatched: 1}.WriteMetrics(&sent, "worker"))
	Check(t, consumer.Summary{Drain: true, Cause: errors.New("access is denied")}.WriteMetrics(&sent, "worker"))
	stack := stackOf(t, everyAlarm)
	var used []string
	for _, a := range alarmsOf(stack) {
		used = append(used, a.Namespace+" "+a.MetricName)
		for _, input := range a.Metrics {
			used = append(used, input.MetricStat.Metric.Namespace+" "+input.MetricStat.Metric.MetricName)
		}
	}
	body := stack.Text("Dashboard", "DashboardBody")
	Equal(t, "the dashboard is JSON", json.Valid([]byte(body)), true)
	Contains(t, body, `"Lag"`, `"Throughput"`, `"Throttles"`, `"Failures"`, `"Backlog`, `"Outages"`, `["Sluice", "Written"`)
	for _, line := range regexp.MustCompile(`\["(Sluice)", "(\w+)"`).FindAllStringSubmatch(body, -1) {
		used = append(used, line[1]+" "+line[2])
	}
	for _, name := range used {
		if own, isOwn := strings.CutPrefix(name, "Sluice "); isOwn {
			Contains(t, sent.String(), `"Name":"`+own+`"`)
		}
	}
}
