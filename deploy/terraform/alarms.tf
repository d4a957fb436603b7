locals {
  by_function = { FunctionName = aws_lambda_function.worker.function_name }
  by_mapping  = { EventSourceMappingUUID = local.mapping_id }

  # An alarm has one metric, or an expression over several that it lists under inputs.
  alarms = {
    # A worker that is never invoked reports nothing, so these three alarms use only what AWS reports.
    # Lambda may count a throttled or refused invocation as invoked, so this alarm subtracts the failed records.
    stalled = {
      description = "The stream has had records for 15 minutes, and the worker has finished none. They are lost when they expire. Start with: sluice doctor"
      expression  = "IF(FILL(arrived, 0) > 0 && FILL(invoked, 0) <= FILL(failed, 0), 1, 0)"
      inputs = {
        arrived = { namespace = "AWS/Kinesis", metric = "IncomingRecords", dimensions = { StreamName = local.stream_name } }
        invoked = { namespace = "AWS/Lambda", metric = "InvokedEventCount", dimensions = local.by_mapping }
        failed  = { namespace = "AWS/Lambda", metric = "FailedInvokeEventCount", dimensions = local.by_mapping }
      }
      periods = 3
    }
    # The alarm above cannot see another account's stream, or one whose records are minutes apart. This alarm can,
    # because Lambda reports even a read that finds no record.
    not-reading = {
      description = "Lambda has not read the stream for 15 minutes: the mapping is paused, missing, blocked or not allowed to read. Records are lost when they expire. Start with: sluice doctor"
      namespace   = "AWS/Lambda"
      metric      = "PolledEventCount"
      dimensions  = local.by_mapping
      statistic   = "SampleCount"
      period      = 300
      periods     = 3
      threshold   = 1
      comparison  = "LessThanThreshold"
      missing     = "breaching"
    }
    throttled-invocations = {
      description = "Lambda has refused to invoke the worker in three of the last five minutes. Raise the reserved concurrency of the function, or the limit of the account."
      namespace   = "AWS/Lambda"
      metric      = "Throttles"
      dimensions  = local.by_function
      periods     = 5
      breaches    = 3
    }
    dead-letters = {
      description = "Documents have failed. They wait in the dead-letter queue, which drops them after 14 days. Start with: sluice status"
      namespace   = "AWS/SQS"
      metric      = "ApproximateNumberOfMessagesVisible"
      dimensions  = { QueueName = aws_sqs_queue.dead_letters.name }
      statistic   = "Maximum"
      missing     = "ignore"
    }
    iterator-age = {
      description = "A shard is more than 15 minutes behind. The worker's log names the hot keys or the failing dependency."
      namespace   = "AWS/Lambda"
      metric      = "IteratorAge"
      dimensions  = local.by_function
      statistic   = "Maximum"
      period      = 300
      periods     = 2
      threshold   = 900000
    }
    backlog-age = {
      description = "A hot key gets more writes than its partition takes, and its documents have been parked for a long time. See which key: sluice top"
      namespace   = "Sluice"
      metric      = "BacklogAge"
      dimensions  = local.by_function
      statistic   = "Maximum"
      period      = 300
      threshold   = var.backlog_alarm_seconds
    }
    # The worker reports BacklogAge only when it is given a parcel. SQS reports this age even when it is not.
    park-queue-age = {
      description = "Parked documents are not reaching the worker, and their queue drops them after 14 days. Start with: sluice doctor"
      namespace   = "AWS/SQS"
      metric      = "ApproximateAgeOfOldestMessage"
      dimensions  = { QueueName = aws_sqs_queue.parked.name }
      statistic   = "Maximum"
      period      = 300
      threshold   = var.backlog_alarm_seconds
    }
    # The age that SQS reports leaves out a message that has been received three times, as a failing parcel has.
    failing-parcels = {
      description = "Parked documents have kept failing for 15 minutes, and will become dead letters after three days. The log of the worker says why."
      namespace   = "Sluice"
      metric      = "ParcelsFailed"
      dimensions  = local.by_function
      period      = 300
      periods     = 3
    }
    errors = {
      description = "The worker cannot start, crashes or times out. Its log says why; the records stay on the stream."
      namespace   = "AWS/Lambda"
      metric      = "Errors"
      dimensions  = local.by_function
    }
    deployment-faults = {
      description = "The worker is denied access, or a resource is missing. Its log gives the remedy; the records stay on the stream."
      namespace   = "Sluice"
      metric      = "DeploymentFaults"
      dimensions  = local.by_function
    }
    outages = {
      description = "The worker has waited for a dependency in three of the last five minutes. Its log says which; the records stay on the stream."
      namespace   = "Sluice"
      metric      = "Outages"
      dimensions  = local.by_function
      periods     = 5
      breaches    = 3
    }
    abandoned-batches = {
      description = "Lambda gave up on a batch and put it in the bucket. Fix the cause, then: sluice redrive"
      namespace   = "AWS/Lambda"
      metric      = "OnFailureDestinationDeliveredEventCount"
      dimensions  = local.by_mapping
    }
    delivery-failures = {
      description = "Lambda gave up on a batch and could not put it in the bucket. Its records are only on the stream, until they expire."
      namespace   = "AWS/Lambda"
      metric      = "DestinationDeliveryFailures"
      dimensions  = local.by_function
    }
    unmatched = {
      description = "Many documents match no route, and are skipped. A producer may have changed its records. See in which job: sluice top"
      wanted      = var.unmatched_alarm_percent > 0
      expression  = "100 * FILL(unmatched, 0) / (written + superseded + skipped)"
      inputs      = { for name in ["Unmatched", "Written", "Superseded", "Skipped"] : lower(name) => { namespace = "Sluice", metric = name, dimensions = local.by_function } }
      periods     = 2
      threshold   = var.unmatched_alarm_percent
      comparison  = "GreaterThanOrEqualToThreshold"
    }
    missed = {
      description = "Many writes are skipped because their if is false. The records that create their items may be missing. Start with: sluice top"
      wanted      = var.missed_alarm_percent > 0
      expression  = "100 * FILL(missed, 0) / (written + superseded + skipped)"
      inputs      = { for name in ["Missed", "Written", "Superseded", "Skipped"] : lower(name) => { namespace = "Sluice", metric = name, dimensions = local.by_function } }
      periods     = 2
      threshold   = var.missed_alarm_percent
      comparison  = "GreaterThanOrEqualToThreshold"
    }
  }
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = { for name, alarm in local.alarms : name => alarm if lookup(alarm, "wanted", true) }

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = each.value.description
  namespace           = try(each.value.namespace, null)
  metric_name         = try(each.value.metric, null)
  dimensions          = lookup(each.value, "dimensions", null)
  statistic           = can(each.value.metric) ? try(each.value.statistic, "Sum") : null
  period              = can(each.value.metric) ? try(each.value.period, 60) : null
  evaluation_periods  = try(each.value.periods, 1)
  datapoints_to_alarm = try(each.value.breaches, null)
  threshold           = try(each.value.threshold, 0)
  comparison_operator = try(each.value.comparison, "GreaterThanThreshold")
  treat_missing_data  = try(each.value.missing, "notBreaching")
  alarm_actions       = compact([var.alarm_topic_arn])
  ok_actions          = compact([var.alarm_topic_arn])
  tags                = var.tags

  dynamic "metric_query" {
    for_each = try([each.value.expression], [])
    content {
      id          = "result"
      return_data = true
      expression  = metric_query.value
    }
  }

  dynamic "metric_query" {
    for_each = lookup(each.value, "inputs", {})
    content {
      id          = metric_query.key
      return_data = false
      metric {
        namespace   = metric_query.value.namespace
        metric_name = metric_query.value.metric
        dimensions  = metric_query.value.dimensions
        stat        = "Sum"
        period      = 300
      }
    }
  }
}
