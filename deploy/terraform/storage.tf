# Whatever keeps data. The template retains it when its stack is deleted; here a plan that would destroy it fails.

data "aws_partition" "this" {}
data "aws_region" "this" {}
data "aws_caller_identity" "this" {}

locals {
  partition = data.aws_partition.this.partition
  region    = data.aws_region.this.region
  account   = data.aws_caller_identity.this.account_id
  key       = var.kms_key_arn == "" ? null : var.kms_key_arn

  creates_stream = var.existing_stream_name == "" && var.existing_stream_arn == ""
  stream_name    = local.creates_stream ? aws_kinesis_stream.records[0].name : coalesce(var.existing_stream_name, basename(var.existing_stream_arn))
  stream_arn     = coalesce(var.existing_stream_arn, "arn:${local.partition}:kinesis:${local.region}:${local.account}:stream/${local.stream_name}")

  table_name = var.existing_table_name == "" ? aws_dynamodb_table.items[0].name : var.existing_table_name
  table_arn  = "arn:${local.partition}:dynamodb:${local.region}:${local.account}:table/${local.table_name}"
  sort_key   = contains(["", "none"], var.sort_key_name) ? {} : { (var.sort_key_name) = var.sort_key_type }
}

resource "aws_kinesis_stream" "records" {
  count = local.creates_stream ? 1 : 0

  name             = "${var.name}-records"
  retention_period = var.stream_retention_hours
  shard_count      = var.shard_count == 0 ? null : var.shard_count
  encryption_type  = "KMS"
  kms_key_id       = coalesce(local.key, "alias/aws/kinesis")
  tags             = var.tags

  stream_mode_details {
    stream_mode = var.shard_count == 0 ? "ON_DEMAND" : "PROVISIONED"
  }

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_dynamodb_table" "items" {
  count = var.existing_table_name == "" ? 1 : 0

  name         = "${var.name}-items"
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = var.partition_key_name
  range_key    = one(keys(local.sort_key))

  deletion_protection_enabled = var.deletion_protection ? true : null
  tags                        = var.tags

  dynamic "attribute" {
    for_each = merge({ (var.partition_key_name) = var.partition_key_type }, local.sort_key)
    content {
      name = attribute.key
      type = attribute.value
    }
  }

  dynamic "ttl" {
    for_each = compact([var.ttl_attribute])
    content {
      attribute_name = ttl.value
      enabled        = true
    }
  }

  dynamic "warm_throughput" {
    for_each = var.warm_throughput == 0 ? [] : [var.warm_throughput]
    content {
      write_units_per_second = warm_throughput.value
    }
  }

  point_in_time_recovery {
    enabled = true
  }

  server_side_encryption {
    enabled     = local.key != null
    kms_key_arn = local.key
  }

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_dynamodb_table" "status" {
  name         = "${var.name}-status"
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = "pk"
  range_key    = "sk"

  deletion_protection_enabled = var.deletion_protection ? true : null
  tags                        = var.tags

  stream_enabled   = local.sends_events
  stream_view_type = local.sends_events ? "KEYS_ONLY" : null

  attribute {
    name = "pk"
    type = "S"
  }

  attribute {
    name = "sk"
    type = "S"
  }

  ttl {
    attribute_name = "expiresAt"
    enabled        = true
  }

  server_side_encryption {
    enabled     = local.key != null
    kms_key_arn = local.key
  }

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_sqs_queue" "dead_letters" {
  name                      = "${var.name}-dead-letters"
  message_retention_seconds = 1209600
  # The provider's own default is a quarter of what SQS allows, and of what the worker sends.
  max_message_size        = 1048576
  sqs_managed_sse_enabled = local.key == null ? true : null
  kms_master_key_id       = local.key
  tags                    = var.tags

  lifecycle {
    prevent_destroy = true
  }
}

# It has no redrive policy: the worker itself makes dead letters of parked documents that cannot be written.
resource "aws_sqs_queue" "parked" {
  name                      = "${var.name}-parked"
  message_retention_seconds = 1209600
  # Lambda wants at least the function's timeout.
  visibility_timeout_seconds = 120
  max_message_size           = 1048576
  sqs_managed_sse_enabled    = local.key == null ? true : null
  kms_master_key_id          = local.key
  tags                       = var.tags

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_s3_bucket" "payloads" {
  bucket_prefix = "${var.name}-"
  tags          = var.tags

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_s3_bucket_public_access_block" "payloads" {
  bucket                  = aws_s3_bucket.payloads.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "payloads" {
  bucket = aws_s3_bucket.payloads.id

  rule {
    bucket_key_enabled = true
    apply_server_side_encryption_by_default {
      sse_algorithm     = local.key == null ? "AES256" : "aws:kms"
      kms_master_key_id = local.key
    }
  }
}

# Payloads outlive their messages. Abandoned batches stay until a redrive has applied them.
resource "aws_s3_bucket_lifecycle_configuration" "payloads" {
  bucket = aws_s3_bucket.payloads.id

  dynamic "rule" {
    for_each = ["dead-letters", "parked"]
    content {
      id     = rule.value
      status = "Enabled"
      filter {
        prefix = "${rule.value}/"
      }
      expiration {
        days = 30
      }
    }
  }
}

resource "aws_s3_bucket_policy" "payloads" {
  bucket = aws_s3_bucket_public_access_block.payloads.bucket # S3 refuses the two changes at once.
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = local.bucket_and_objects
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}

resource "aws_cloudwatch_log_group" "worker" {
  name              = "/aws/lambda/${var.name}-worker"
  retention_in_days = var.log_retention_days
  skip_destroy      = true
  tags              = var.tags
}
