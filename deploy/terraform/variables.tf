variable "name" {
  description = "Starts the name of each resource."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,29}$", var.name))
    error_message = "The name must have up to 30 lower-case letters, digits and hyphens."
  }
}

variable "worker_zip" {
  description = "The path of a zip that holds bootstrap, and the folder pipeline if there is one: a release's, or your own."
  type        = string
}

variable "tags" {
  description = "Tags for every resource that can have them."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "existing_stream_name" {
  description = "A Kinesis data stream in this account and region. Empty creates one."
  type        = string
  default     = ""
  nullable    = false
}

variable "starting_position" {
  description = "TRIM_HORIZON for the oldest record, a time in epoch seconds, or LATEST, which can miss records. A change replaces the mapping. For earlier records, run sluice redrive --before-start."
  type        = string
  default     = "TRIM_HORIZON"
  nullable    = false

  validation {
    condition     = can(regex("^(TRIM_HORIZON|LATEST|[0-9]{10})$", var.starting_position))
    error_message = "The position must be TRIM_HORIZON, LATEST, or a time in epoch seconds."
  }
}

variable "existing_table_name" {
  description = "The DynamoDB table to write to. Empty creates one."
  type        = string
  default     = ""
  nullable    = false
}

variable "pipeline_file" {
  description = "A file in the zip, such as pipeline/pipeline.yaml. Empty stores each record as it is."
  type        = string
  default     = ""
  nullable    = false
}

variable "alarm_topic_arn" {
  description = "An SNS topic that is told when an alarm fires and when it clears. Without one, no alarm reaches anyone."
  type        = string
  default     = ""
  nullable    = false
}

variable "partition_key_name" {
  description = "The new table's partition key."
  type        = string
  default     = "pk"
  nullable    = false
}

variable "partition_key_type" {
  description = "S, N or B."
  type        = string
  default     = "S"
  nullable    = false
}

variable "sort_key_name" {
  description = "The new table's sort key, or the word none."
  type        = string
  default     = "sk"
  nullable    = false
}

variable "sort_key_type" {
  description = "S, N or B."
  type        = string
  default     = "S"
  nullable    = false
}

variable "ttl_attribute" {
  description = "The new table's TTL attribute. Empty means none."
  type        = string
  default     = ""
  nullable    = false
}

variable "warm_throughput" {
  description = "Write units a second that the new table takes at once. 0 leaves DynamoDB's 4000. AWS charges for a raise, and it cannot be lowered."
  type        = number
  default     = 0
  nullable    = false

  validation {
    condition     = var.warm_throughput == 0 || (var.warm_throughput >= 4000 && floor(var.warm_throughput) == var.warm_throughput)
    error_message = "The warm throughput must be 0, or a whole number from 4000 up."
  }
}

variable "stream_retention_hours" {
  description = "The new stream's retention, or the highest value not above the existing stream's. It sets the mapping's retries."
  type        = number
  default     = 24
  nullable    = false

  validation {
    condition     = contains([24, 48, 72, 168, 336, 720, 8760], var.stream_retention_hours)
    error_message = "The retention must be 24, 48, 72, 168, 336, 720 or 8760 hours."
  }
}

variable "shard_count" {
  description = "The new stream's shards. 0 makes it on-demand."
  type        = number
  default     = 0
  nullable    = false
}

variable "existing_stream_arn" {
  description = "In place of existing_stream_name, a stream in this region, which may be another account's."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = var.existing_stream_arn == "" || var.existing_stream_name == ""
    error_message = "Give existing_stream_name or existing_stream_arn, not both."
  }
}

variable "enhanced_fan_out" {
  description = "Read through a consumer with throughput of its own. Lambda can then lose records that are inside KPL aggregates."
  type        = bool
  default     = false
  nullable    = false
}

variable "existing_consumer_arn" {
  description = "Read through this fan-out consumer, which the stream's owner has registered. Name its stream too."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = var.existing_consumer_arn == "" || var.existing_stream_name != "" || var.existing_stream_arn != ""
    error_message = "Give the consumer's stream as existing_stream_name or existing_stream_arn."
  }
}

variable "enabled" {
  description = "With false the mapping pauses, and keeps its place."
  type        = bool
  default     = true
  nullable    = false
}

variable "create_mapping" {
  description = "With false nothing reads the stream. Apply so until another account has let the role read its stream."
  type        = bool
  default     = true
  nullable    = false
}

variable "other_table_names" {
  description = "The other tables that the pipeline writes to, in this account and region."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for name in var.other_table_names : can(regex("^[\\w.-]+$", name))])
    error_message = "Each must be the name of a table, not an ARN or a pattern."
  }
}

variable "pipeline_variables" {
  description = "Variables for the pipeline or transform. They are not secret."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name, value in var.pipeline_variables : can(regex("^[A-Za-z_]\\w*$", name)) && !can(regex(",\\s*[A-Za-z_]\\w*=", value))])
    error_message = "A name must have only letters, digits and underscores, and a value may not hold a comma that NAME= follows."
  }
}

variable "secret_arns" {
  description = "The secrets that the pipeline's service headers name."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "event_bus_name" {
  description = "An EventBridge bus in this account and region, to be told when a job ends. Empty sends no events."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^[\\w./-]*$", var.event_bus_name))
    error_message = "It must be the name of an event bus, not its ARN."
  }
}

variable "backlog_alarm_seconds" {
  description = "Alarm when a hot key's documents have been parked for longer than this."
  type        = number
  default     = 900
  nullable    = false
}

variable "unmatched_alarm_percent" {
  description = "Alarm when at least this share of the documents is skipped because no route matches. 0 creates no alarm."
  type        = number
  default     = 0
  nullable    = false

  validation {
    condition     = var.unmatched_alarm_percent >= 0 && var.unmatched_alarm_percent <= 100
    error_message = "The percentage must be from 0 to 100."
  }
}

variable "missed_alarm_percent" {
  description = "Alarm when at least this many writes for each 100 documents are skipped because their if is false. 0 creates no alarm."
  type        = number
  default     = 0
  nullable    = false

  validation {
    condition     = var.missed_alarm_percent >= 0 && var.missed_alarm_percent <= 100
    error_message = "The percentage must be from 0 to 100."
  }
}

variable "create_dashboard" {
  description = "Create a CloudWatch dashboard. AWS charges for each one beyond an account's first three."
  type        = bool
  default     = true
  nullable    = false
}

variable "kms_key_arn" {
  description = "A customer key for what this module creates. The worker may use it for anything else too."
  type        = string
  default     = ""
  nullable    = false
}

variable "other_kms_key_arns" {
  description = "The customer keys of an existing stream, table or secret."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "subnet_ids" {
  description = "Run the worker in these subnets, from which it must reach DynamoDB, SQS and S3."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "security_group_ids" {
  description = "The worker's security groups, with subnet_ids."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = (length(var.security_group_ids) == 0) == (length(var.subnet_ids) == 0)
    error_message = "Give both subnet_ids and security_group_ids, or neither."
  }
}

variable "permissions_boundary_arn" {
  description = "A policy that bounds the worker's role."
  type        = string
  default     = ""
  nullable    = false
}

variable "log_retention_days" {
  description = "How long the worker's log is kept."
  type        = number
  default     = 30
  nullable    = false
}

variable "deletion_protection" {
  description = "Have DynamoDB refuse to delete the tables that this module creates."
  type        = bool
  default     = false
  nullable    = false
}

variable "xray_tracing" {
  description = "Have Lambda send a sample of the worker's invocations to X-Ray."
  type        = bool
  default     = false
  nullable    = false
}

variable "batch_size" {
  description = "The most records in one invocation, up to 10,000."
  type        = number
  default     = 1000
  nullable    = false
}

variable "batching_window_seconds" {
  description = "How long Lambda may wait to fill a batch."
  type        = number
  default     = 1
  nullable    = false
}

variable "park_concurrency" {
  description = "The most invocations that write parked documents at once, from 2 to 1,000."
  type        = number
  default     = 4
  nullable    = false
}

variable "memory_size" {
  description = "In MB. Lambda gives CPU in proportion, and one whole vCPU at 1769."
  type        = number
  default     = 1769
  nullable    = false
}

variable "architecture" {
  description = "arm64 or x86_64, as the zip was built."
  type        = string
  default     = "arm64"
  nullable    = false
}
