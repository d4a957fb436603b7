# A statement with no resource is left out of its policy.

locals {
  bucket_and_objects = [aws_s3_bucket.payloads.arn, "${aws_s3_bucket.payloads.arn}/*"]
  other_tables       = [for name in var.other_table_names : "arn:*:dynamodb:*:*:table/${name}"]
  only_here          = { StringEquals = { "aws:ResourceAccount" = local.account, "aws:RequestedRegion" = local.region } }
  event_bus          = local.sends_events ? ["arn:${local.partition}:events:${local.region}:${local.account}:event-bus/${var.event_bus_name}"] : []
  network            = length(var.subnet_ids) == 0 ? [] : ["*"]

  statements = {
    # The calls of the worker's own code.
    worker = [
      {
        Sid      = "Table"
        Action   = ["dynamodb:DescribeTable", "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:ConditionCheckItem", "dynamodb:BatchGetItem", "dynamodb:BatchWriteItem"]
        Resource = [local.table_arn]
      },
      {
        Sid       = "OtherTables"
        Action    = ["dynamodb:DescribeTable", "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:ConditionCheckItem", "dynamodb:BatchGetItem", "dynamodb:BatchWriteItem"]
        Resource  = local.other_tables
        Condition = local.only_here
      },
      {
        Sid      = "StatusTable"
        Action   = ["dynamodb:GetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:ConditionCheckItem"]
        Resource = [aws_dynamodb_table.status.arn]
      },
      {
        Sid      = "DeadLetters"
        Action   = ["sqs:SendMessage"]
        Resource = [aws_sqs_queue.dead_letters.arn]
      },
      {
        Sid      = "Payloads"
        Action   = ["s3:PutObject"]
        Resource = ["${aws_s3_bucket.payloads.arn}/dead-letters/*"]
      },
      {
        Sid      = "ParkQueue"
        Action   = ["sqs:SendMessage", "sqs:ChangeMessageVisibility"]
        Resource = [aws_sqs_queue.parked.arn]
      },
      {
        Sid      = "Parcels"
        Action   = ["s3:PutObject", "s3:GetObject"]
        Resource = ["${aws_s3_bucket.payloads.arn}/parked/*"]
      },
      {
        Sid      = "Events"
        Action   = ["events:PutEvents"]
        Resource = local.event_bus
      },
      {
        Sid      = "Secrets"
        Action   = ["secretsmanager:GetSecretValue"]
        Resource = var.secret_arns
      },
    ]

    # The calls that AWS makes in the worker's name. With fan-out the worker also reads single records of the stream.
    platform = [
      {
        Sid      = "Mapping"
        Action   = ["kinesis:DescribeStream", "kinesis:DescribeStreamSummary", "kinesis:ListShards", "kinesis:GetShardIterator", "kinesis:GetRecords"]
        Resource = [local.stream_arn]
      },
      {
        Sid      = "FanOut"
        Action   = ["kinesis:DescribeStreamConsumer", "kinesis:SubscribeToShard"]
        Resource = local.consumer_arns
      },
      {
        Sid      = "ParkMapping"
        Action   = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
        Resource = [aws_sqs_queue.parked.arn]
      },
      {
        Sid      = "JobsMapping"
        Action   = ["dynamodb:DescribeStream", "dynamodb:ListStreams", "dynamodb:GetShardIterator", "dynamodb:GetRecords"]
        Resource = local.sends_events ? ["${aws_dynamodb_table.status.arn}/stream/*"] : []
      },
      {
        Sid       = "OnFailure"
        Action    = ["s3:PutObject", "s3:ListBucket"]
        Resource  = local.bucket_and_objects
        Condition = { StringEquals = { "s3:ResourceAccount" = local.account } }
      },
      {
        Sid      = "Logs"
        Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
        Resource = ["${aws_cloudwatch_log_group.worker.arn}:*"]
      },
      {
        Sid      = "Traces"
        Action   = ["xray:PutTraceSegments", "xray:PutTelemetryRecords"]
        Resource = var.xray_tracing ? ["*"] : []
      },
      {
        Sid      = "Key"
        Action   = ["kms:Decrypt", "kms:GenerateDataKey"]
        Resource = compact([var.kms_key_arn])
      },
      {
        Sid      = "OtherKeys"
        Action   = ["kms:Decrypt"]
        Resource = var.other_kms_key_arns
      },
      {
        Sid      = "Network"
        Action   = ["ec2:CreateNetworkInterface", "ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets", "ec2:DeleteNetworkInterface", "ec2:AssignPrivateIpAddresses", "ec2:UnassignPrivateIpAddresses"]
        Resource = local.network
      },
      {
        Sid      = "NoNetworkForCode"
        Action   = ["ec2:*"]
        Effect   = "Deny"
        Resource = local.network
        # Only the calls of a function's own code carry this key.
        Condition = { ArnLike = { "lambda:SourceFunctionArn" = "arn:*:lambda:*:*:function:*" } }
      },
    ]
  }

  paused_mappings = concat(aws_lambda_event_source_mapping.worker[*].uuid, [aws_lambda_event_source_mapping.parked.uuid])

  # For whoever runs the sluice command. These name the mappings, which wait for the role's policies, so one value for all would be a cycle.
  operator_statements = [
    {
      Sid      = "Stream"
      Action   = ["kinesis:DescribeStreamSummary", "kinesis:ListShards", "kinesis:PutRecords", "kinesis:GetShardIterator", "kinesis:GetRecords"]
      Resource = [local.stream_arn]
    },
    {
      Sid      = "Table"
      Action   = ["dynamodb:DescribeTable", "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:ConditionCheckItem", "dynamodb:BatchGetItem", "dynamodb:BatchWriteItem", "dynamodb:Query", "dynamodb:DescribeTimeToLive"]
      Resource = [local.table_arn]
    },
    {
      Sid       = "OtherTables"
      Action    = ["dynamodb:DescribeTable", "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:ConditionCheckItem", "dynamodb:BatchGetItem", "dynamodb:BatchWriteItem", "dynamodb:Query", "dynamodb:DescribeTimeToLive"]
      Resource  = local.other_tables
      Condition = local.only_here
    },
    {
      Sid      = "StatusTable"
      Action   = ["dynamodb:DescribeTable", "dynamodb:DescribeTimeToLive", "dynamodb:Query", "dynamodb:Scan", "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:ConditionCheckItem"]
      Resource = [aws_dynamodb_table.status.arn]
    },
    {
      Sid      = "DeadLetters"
      Action   = ["sqs:GetQueueAttributes", "sqs:ReceiveMessage", "sqs:ChangeMessageVisibility", "sqs:DeleteMessage", "sqs:SendMessage"]
      Resource = [aws_sqs_queue.dead_letters.arn]
    },
    {
      Sid      = "ParkQueue"
      Action   = ["sqs:GetQueueAttributes"]
      Resource = [aws_sqs_queue.parked.arn]
    },
    {
      Sid      = "Bucket"
      Action   = ["s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
      Resource = local.bucket_and_objects
    },
    {
      Sid      = "Events"
      Action   = ["events:DescribeEventBus"]
      Resource = local.event_bus
    },
    {
      Sid      = "Mappings"
      Action   = ["lambda:ListEventSourceMappings"]
      Resource = ["*"]
    },
    {
      Sid      = "Pause"
      Action   = ["lambda:UpdateEventSourceMapping"]
      Resource = [for uuid in local.paused_mappings : "arn:${local.partition}:lambda:${local.region}:${local.account}:event-source-mapping:${uuid}"]
    },
    {
      Sid      = "Worker"
      Action   = ["lambda:GetFunction"]
      Resource = ["arn:${local.partition}:lambda:${local.region}:${local.account}:function:${var.name}-worker"]
    },
    {
      Sid      = "WorkersRole"
      Action   = ["iam:SimulatePrincipalPolicy"]
      Resource = [aws_iam_role.worker.arn]
    },
    {
      Sid      = "Alarms"
      Action   = ["cloudwatch:DescribeAlarms"]
      Resource = ["*"]
    },
    {
      Sid      = "AlarmTopic"
      Action   = ["sns:GetTopicAttributes"]
      Resource = compact([var.alarm_topic_arn])
    },
    {
      Sid      = "Secrets"
      Action   = ["secretsmanager:DescribeSecret", "secretsmanager:GetSecretValue"]
      Resource = var.secret_arns
    },
    {
      Sid      = "Key"
      Action   = ["kms:Decrypt", "kms:GenerateDataKey"]
      Resource = compact([var.kms_key_arn])
    },
    {
      Sid      = "OtherKeys"
      Action   = ["kms:Decrypt", "kms:GenerateDataKey"]
      Resource = var.other_kms_key_arns
    },
  ]

  policies = {
    for name, statements in local.statements : name => jsonencode({
      Version   = "2012-10-17"
      Statement = [for statement in statements : merge({ Effect = "Allow" }, statement) if length(statement.Resource) > 0]
    })
  }
}

resource "aws_iam_role" "worker" {
  name_prefix          = "${var.name}-"
  permissions_boundary = var.permissions_boundary_arn == "" ? null : var.permissions_boundary_arn
  tags                 = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "lambda.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy" "worker" {
  name   = "worker"
  role   = aws_iam_role.worker.id
  policy = local.policies.worker
}

resource "aws_iam_role_policy" "platform" {
  name   = "platform"
  role   = aws_iam_role.worker.id
  policy = local.policies.platform
}

resource "aws_iam_policy" "operator" {
  name_prefix = "${var.name}-operator-"
  tags        = var.tags
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.operator_statements : merge({ Effect = "Allow" }, statement) if length(statement.Resource) > 0]
  })
}
