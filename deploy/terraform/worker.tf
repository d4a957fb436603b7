locals {
  pipeline_variables = join(",", [for name, value in var.pipeline_variables : "${name}=${value}"])
  at_timestamp       = !contains(["TRIM_HORIZON", "LATEST"], var.starting_position)
  sends_events       = var.event_bus_name != ""
  # This list has the fan-out consumer, if there is one.
  consumer_arns = var.existing_consumer_arn == "" ? aws_kinesis_stream_consumer.worker[*].arn : [var.existing_consumer_arn]
  # Without a mapping, the alarms get an id that has no metrics. They then fire, because nothing reads the stream.
  mapping_id = var.create_mapping ? aws_lambda_event_source_mapping.worker[0].uuid : "none"
}

resource "aws_lambda_function" "worker" {
  function_name    = "${var.name}-worker"
  filename         = var.worker_zip
  source_code_hash = filebase64sha256(var.worker_zip)
  handler          = "bootstrap"
  runtime          = "provided.al2023"
  architectures    = [var.architecture]
  memory_size      = var.memory_size
  timeout          = 60
  role             = aws_iam_role.worker.arn
  tags             = var.tags

  tracing_config {
    mode = var.xray_tracing ? "Active" : "PassThrough"
  }

  dynamic "vpc_config" {
    for_each = length(var.subnet_ids) == 0 ? [] : [true]
    content {
      subnet_ids         = var.subnet_ids
      security_group_ids = var.security_group_ids
    }
  }

  logging_config {
    log_format = "Text" # The worker writes its own JSON.
    log_group  = aws_cloudwatch_log_group.worker.name
  }

  environment {
    variables = {
      TABLE_NAME         = local.table_name
      STATUS_TABLE_NAME  = aws_dynamodb_table.status.name
      DLQ_URL            = aws_sqs_queue.dead_letters.url
      PAYLOAD_BUCKET     = aws_s3_bucket.payloads.bucket
      PARK_QUEUE_URL     = aws_sqs_queue.parked.url
      EVENT_BUS_NAME     = var.event_bus_name
      PIPELINE_FILE      = var.pipeline_file
      PIPELINE_VARIABLES = local.pipeline_variables
    }
  }

  # Lambda tries the role's permissions when the function and its mapping are made.
  depends_on = [aws_iam_role_policy.worker, aws_iam_role_policy.platform]
}

resource "aws_kinesis_stream_consumer" "worker" {
  count = var.enhanced_fan_out && var.existing_consumer_arn == "" ? 1 : 0

  name       = var.name
  stream_arn = local.stream_arn
  tags       = var.tags
}

# Earlier releases had no count here.
moved {
  from = aws_lambda_event_source_mapping.worker
  to   = aws_lambda_event_source_mapping.worker[0]
}

resource "aws_lambda_event_source_mapping" "worker" {
  count = var.create_mapping ? 1 : 0

  function_name                      = aws_lambda_function.worker.function_name
  event_source_arn                   = concat(local.consumer_arns, [local.stream_arn])[0]
  enabled                            = var.enabled
  starting_position                  = local.at_timestamp ? "AT_TIMESTAMP" : var.starting_position
  starting_position_timestamp        = local.at_timestamp ? timeadd("1970-01-01T00:00:00Z", "${var.starting_position}s") : null
  batch_size                         = var.batch_size
  maximum_batching_window_in_seconds = var.batching_window_seconds
  # The worker keeps one checkpoint for each shard, so a shard must have one invocation at a time.
  parallelization_factor  = 1
  function_response_types = ["ReportBatchItemFailures"]
  # Lambda would halve a failing batch down to one record, and spend all the retries on that one. Only that
  # record would reach the bucket before the rest expire. The worker sets bad records aside by itself.
  bisect_batch_on_function_error = false
  # 640 attempts of 60 s, each with a pause of up to 60 s, end within nine tenths of a day.
  maximum_retry_attempts = min(640 * var.stream_retention_hours / 24, 10000)
  tags                   = var.tags

  destination_config {
    on_failure {
      destination_arn = aws_s3_bucket.payloads.arn
    }
  }

  metrics_config {
    metrics = ["EventCount"]
  }
}

resource "aws_lambda_event_source_mapping" "parked" {
  function_name           = aws_lambda_function.worker.function_name
  event_source_arn        = aws_sqs_queue.parked.arn
  batch_size              = 1
  function_response_types = ["ReportBatchItemFailures"]
  tags                    = var.tags

  scaling_config {
    maximum_concurrency = var.park_concurrency
  }
}

resource "aws_lambda_event_source_mapping" "jobs" {
  count = local.sends_events ? 1 : 0

  function_name     = aws_lambda_function.worker.function_name
  event_source_arn  = aws_dynamodb_table.status.stream_arn
  starting_position = "TRIM_HORIZON"
  # Each batch of each shard changes its job, so a large batch here lets one read of the job cover many changes.
  batch_size                         = 1000
  maximum_batching_window_in_seconds = 1
  function_response_types            = ["ReportBatchItemFailures"]
  tags                               = var.tags

  filter_criteria {
    filter {
      pattern = jsonencode({ dynamodb = { Keys = { pk = { S = [{ prefix = "job#" }] } } }, eventName = ["INSERT", "MODIFY"] })
    }
  }
}
