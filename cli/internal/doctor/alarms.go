package doctor

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/sns"

	"github.com/sluice/sluice/cli/internal/terminal"
)

const giveTopic = "deploy with AlarmTopicArn set to an SNS topic that someone subscribes to"

// judgeAlarms follows each alarm on the worker, its mappings or its queues to someone who would hear it.
func (e *examination) judgeAlarms(ctx context.Context, w *worker) (found []Finding) {
	if w.isLocal() {
		return []Finding{notOnLocal("CloudWatch")}
	}
	alarms, composites, err := e.listAlarms(ctx, w)
	if err != nil {
		return []Finding{notRead("the list of alarms", "cloudwatch:DescribeAlarms", err)}
	}
	if len(alarms) == 0 {
		return []Finding{warning("no alarm watches the worker, its mappings or its queues, so nobody is told if it stalls").
			fix("create the alarms of Sluice's template, which its docs/alarms.md lists, or check that another monitor has them")}
	}
	// Alarms mostly share their actions, so those with the same result share a finding.
	var firing []string
	byResult := map[Finding][]string{}
	for _, alarm := range alarms {
		name, result := aws.ToString(alarm.AlarmName), e.judgeAlarm(ctx, alarm, composites)
		byResult[result] = append(byResult[result], name)
		if alarm.StateValue == types.StateValueAlarm {
			firing = append(firing, name)
		}
	}
	for _, result := range slices.SortedFunc(maps.Keys(byResult), func(a, b Finding) int { return strings.Compare(a.Detail, b.Detail) }) {
		which := "each of the alarms " + strings.Join(byResult[result], ", ")
		switch {
		case len(byResult[result]) == 1:
			which = "alarm " + byResult[result][0]
		case len(byResult) == 1:
			which = "each of the " + terminal.Some(len(alarms), "alarm")
		}
		result.Detail = which + " " + result.Detail
		found = append(found, result)
	}
	if e.mapping != nil && !slices.ContainsFunc(alarms, noticesStall) {
		found = append(found, warning("no alarm fires if Lambda stops invoking the worker, so records could expire with every alarm green").
			fix("deploy this release's template or module, or create StalledAlarm and NotReadingAlarm as Sluice's docs/alarms.md describes them"))
	}
	if len(firing) > 0 {
		found = append(found, warning("in the state ALARM now: %s", strings.Join(firing, ", ")).fix("follow the alarm's description"))
	}
	return found
}

// listAlarms returns the metric alarms that watch the deployment, and all composite alarms.
func (e *examination) listAlarms(ctx context.Context, w *worker) (alarms []types.MetricAlarm, composites []types.CompositeAlarm, _ error) {
	ours := map[string][]string{"FunctionName": {w.name}, "QueueName": {path.Base(e.QueueURL), path.Base(e.ParkQueueURL)}}
	for _, m := range e.allMappings {
		if w.isTargetOf(m) {
			ours["EventSourceMappingUUID"] = append(ours["EventSourceMappingUUID"], aws.ToString(m.UUID))
		}
	}
	isOurs := func(d types.Dimension) bool {
		return slices.Contains(ours[aws.ToString(d.Name)], aws.ToString(d.Value))
	}
	client := cloudwatch.NewFromConfig(e.AWS)
	request := &cloudwatch.DescribeAlarmsInput{
		AlarmTypes: []types.AlarmType{types.AlarmTypeMetricAlarm, types.AlarmTypeCompositeAlarm}, MaxRecords: new(int32(100)),
	}
	for {
		page, err := fetch(ctx, client.DescribeAlarms, request)
		if err != nil {
			return nil, nil, err
		}
		for _, alarm := range page.MetricAlarms {
			if slices.ContainsFunc(metricsOf(alarm), func(m types.Metric) bool { return slices.ContainsFunc(m.Dimensions, isOurs) }) {
				alarms = append(alarms, alarm)
			}
		}
		composites, request.NextToken = append(composites, page.CompositeAlarms...), page.NextToken
		if aws.ToString(page.NextToken) == "" {
			return alarms, composites, nil
		}
	}
}

// metricsOf gives an alarm's one metric, or those that its metric math uses.
func metricsOf(alarm types.MetricAlarm) []types.Metric {
	metrics := []types.Metric{{MetricName: alarm.MetricName, Dimensions: alarm.Dimensions}}
	for _, query := range alarm.Metrics {
		if query.MetricStat != nil && query.MetricStat.Metric != nil {
			metrics = append(metrics, *query.MetricStat.Metric)
		}
	}
	return metrics
}

// noticesStall reports whether an alarm counts Lambda's reads or invocations. Errors and lag are reported only for a worker that runs.
func noticesStall(alarm types.MetricAlarm) bool {
	return slices.ContainsFunc(metricsOf(alarm), func(m types.Metric) bool {
		return slices.Contains([]string{"PolledEventCount", "InvokedEventCount", "Invocations"}, aws.ToString(m.MetricName))
	})
}

// judgeAlarm returns the best finding among an alarm's actions and composite alarms. The caller puts the alarm's name before its detail.
func (e *examination) judgeAlarm(ctx context.Context, alarm types.MetricAlarm, composites []types.CompositeAlarm) Finding {
	var results []Finding
	switch {
	case len(alarm.AlarmActions) == 0:
		results = append(results, warning("reaches nobody, because it has no action").fix(giveTopic))
	case !aws.ToBool(alarm.ActionsEnabled):
		results = append(results, warning("reaches nobody, because its actions are disabled").
			fix("unless it was silenced on purpose: aws cloudwatch enable-alarm-actions --alarm-names NAME"))
	default:
		for _, action := range alarm.AlarmActions {
			results = append(results, e.judgeAction(ctx, action))
		}
	}
	for _, composite := range composites {
		if strings.Contains(aws.ToString(composite.AlarmRule), aws.ToString(alarm.AlarmName)) {
			name := aws.ToString(composite.AlarmName)
			results = append(results, unchecked("is part of the composite alarm %s, which doctor does not follow", name))
		}
	}
	bestFirst := []Verdict{OK, NotChecked, Warning}
	return slices.MinFunc(results, func(a, b Finding) int { return slices.Index(bestFirst, a.Verdict) - slices.Index(bestFirst, b.Verdict) })
}

func (e *examination) judgeAction(ctx context.Context, action string) Finding {
	if target, err := arn.Parse(action); err != nil || target.Service != "sns" {
		return unchecked("goes to %s, which doctor does not follow", action)
	}
	out, err := fetchOnce(ctx, &e.topics, action, sns.NewFromConfig(e.AWS).GetTopicAttributes, &sns.GetTopicAttributesInput{TopicArn: &action})
	if isMissing(err) {
		return warning("reaches nobody, because topic %s does not exist", action).fix(giveTopic)
	}
	if err != nil {
		return notRead("goes to topic "+action+", which", "sns:GetTopicAttributes", err)
	}
	switch confirmed := out.Attributes["SubscriptionsConfirmed"]; {
	case strings.HasSuffix(out.Attributes["KmsMasterKeyId"], "alias/aws/sns"):
		return warning("reaches nobody, because topic %s is encrypted with alias/aws/sns, which CloudWatch may not use", action).
			fix("encrypt the topic with a key of your own, whose policy lets cloudwatch.amazonaws.com use it")
	case confirmed == "":
		return unchecked("goes to topic %s, and SNS does not say how many subscriptions that has", action)
	case confirmed == "0":
		return warning("reaches nobody, because topic %s has no confirmed subscription", action).
			fix("subscribe to the topic, and follow the link in the message that SNS sends. SNS may take some minutes to count it")
	}
	return ok("goes to topic %s, which has a confirmed subscription; the topic's own policy was not checked", action)
}
