# The sluice command reads these with --terraform.

output "table_name" {
  value = local.table_name
}

output "status_table_name" {
  value = aws_dynamodb_table.status.name
}

output "dlq_url" {
  value = aws_sqs_queue.dead_letters.url
}

output "payload_bucket" {
  value = aws_s3_bucket.payloads.bucket
}

output "park_queue_url" {
  value = aws_sqs_queue.parked.url
}

output "event_bus_name" {
  value = local.sends_events ? var.event_bus_name : null
}

output "stream_name" {
  value = coalesce(var.existing_stream_arn, local.stream_name)
}

output "pipeline_file" {
  value = var.pipeline_file == "" ? null : var.pipeline_file
}

output "pipeline_variables" {
  value = local.pipeline_variables == "" ? null : local.pipeline_variables
}

output "log_group" {
  value = aws_cloudwatch_log_group.worker.name
}

output "function_name" {
  value = aws_lambda_function.worker.function_name
}

output "role_name" {
  value = aws_iam_role.worker.name
}

output "role_arn" {
  value = aws_iam_role.worker.arn
}

output "dashboard_name" {
  value = var.create_dashboard ? local.dashboard_name : null
}

output "operator_policy_arn" {
  value = aws_iam_policy.operator.arn
}
