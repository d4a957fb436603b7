locals {
  function_name = aws_lambda_function.worker.function_name
  # An account has one list of dashboards for all its regions.
  dashboard_name = "${var.name}-${local.region}"

  graphs = [
    {
      title = "Lag"
      metrics = [
        ["AWS/Lambda", "IteratorAge", "FunctionName", local.function_name, { label = "Age of the newest record in a batch, in ms", stat = "Maximum" }],
      ]
    },
    {
      title = "Throughput"
      metrics = [
        ["AWS/Kinesis", "IncomingRecords", "StreamName", local.stream_name, { label = "Records put on the stream" }],
        ["AWS/Lambda", "InvokedEventCount", "EventSourceMappingUUID", local.mapping_id, { label = "Records given to the worker" }],
        ["Sluice", "Written", "FunctionName", local.function_name, { label = "Documents written" }],
        ["Sluice", "Superseded", "FunctionName", local.function_name, { label = "Documents superseded" }],
        ["Sluice", "Skipped", "FunctionName", local.function_name, { label = "Documents skipped" }],
        ["Sluice", "Unmatched", "FunctionName", local.function_name, { label = "Documents that match no route" }],
        ["Sluice", "Missed", "FunctionName", local.function_name, { label = "Writes whose if was false" }],
      ]
    },
    {
      title = "Throttles"
      metrics = [
        ["Sluice", "Throttles", "FunctionName", local.function_name, { label = "Calls that were throttled" }],
        ["Sluice", "Retries", "FunctionName", local.function_name, { label = "Calls that were retried" }],
        ["AWS/Lambda", "Throttles", "FunctionName", local.function_name, { label = "Invocations that Lambda throttled", yAxis = "right" }],
      ]
    },
    {
      title = "Failures"
      metrics = [
        ["Sluice", "Invalid", "FunctionName", local.function_name, { label = "Invalid documents" }],
        ["Sluice", "Rejected", "FunctionName", local.function_name, { label = "Rejected documents" }],
        ["Sluice", "Exhausted", "FunctionName", local.function_name, { label = "Documents that ran out of attempts" }],
        ["AWS/Lambda", "Errors", "FunctionName", local.function_name, { label = "Crashes and timeouts" }],
        ["AWS/Lambda", "OnFailureDestinationDeliveredEventCount", "EventSourceMappingUUID", local.mapping_id, { label = "Records in abandoned batches" }],
        ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", aws_sqs_queue.dead_letters.name, { label = "Dead letters waiting", stat = "Maximum", yAxis = "right" }],
      ]
    },
    {
      title = "Backlog of parked documents"
      metrics = [
        ["Sluice", "Parked", "FunctionName", local.function_name, { label = "Documents parked" }],
        ["Sluice", "Drained", "FunctionName", local.function_name, { label = "Parked documents finished" }],
        ["Sluice", "ParcelsFailed", "FunctionName", local.function_name, { label = "Parcels that failed" }],
        ["Sluice", "BacklogAge", "FunctionName", local.function_name, { label = "Oldest parked document, in seconds", stat = "Maximum", yAxis = "right" }],
      ]
    },
    {
      title = "Outages"
      metrics = [
        ["Sluice", "Outages", "FunctionName", local.function_name, { label = "Invocations that waited for a dependency" }],
        ["Sluice", "DeploymentFaults", "FunctionName", local.function_name, { label = "Invocations that lacked access or a resource" }],
        ["Sluice", "BatchesHandedBack", "FunctionName", local.function_name, { label = "Batches that Lambda must send again" }],
      ]
    },
  ]
}

resource "aws_cloudwatch_dashboard" "this" {
  count = var.create_dashboard ? 1 : 0

  dashboard_name = local.dashboard_name
  dashboard_body = jsonencode({
    widgets = [
      for graph in local.graphs :
      { type = "metric", width = 12, height = 6, properties = merge(graph, { region = local.region, stat = "Sum", period = 60 }) }
    ]
  })
}
