AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Sluice moves records from Kinesis into DynamoDB, with retries, dead letters and job status.

Metadata:
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: What to connect}
        Parameters: [ExistingStreamName, StartingPosition, ExistingTableName, PipelineFile, AlarmTopicArn]
      - Label: {default: A new table}
        Parameters: [PartitionKeyName, PartitionKeyType, SortKeyName, SortKeyType, TtlAttribute, WarmThroughput]
      - Label: {default: The stream}
        Parameters: [StreamRetentionHours, ShardCount, ExistingStreamArn, EnhancedFanOut, ExistingConsumerArn, Enabled, CreateMapping]
      - Label: {default: What the pipeline uses}
        Parameters: [OtherTableNames, PipelineVariables, SecretArns]
      - Label: {default: Notices}
        Parameters: [EventBusName, BacklogAlarmSeconds, UnmatchedAlarmPercent, MissedAlarmPercent, CreateDashboard]
      - Label: {default: Your account's rules}
        Parameters: [KmsKeyArn, OtherKmsKeyArns, SubnetIds, SecurityGroupIds, PermissionsBoundaryArn, LogRetentionDays, DeletionProtection, XRayTracing]
      - Label: {default: Tuning}
        Parameters: [BatchSize, BatchingWindowSeconds, ParkConcurrency, MemorySize, Architecture]

# sam deploy --guided asks in this order. Every parameter has a default, and most stacks set only the first five.
Parameters:
  ExistingStreamName:
    Type: String
    Default: ""
    Description: A Kinesis data stream in this account and region. Empty creates one.
  StartingPosition:
    Type: String
    Default: TRIM_HORIZON
    AllowedPattern: ^(TRIM_HORIZON|LATEST|[0-9]{10})$
    ConstraintDescription: must be TRIM_HORIZON, LATEST, or a time in epoch seconds
    Description: TRIM_HORIZON for the oldest record, a time in epoch seconds, or LATEST, which can miss records. To make it later, first deploy with CreateMapping=false. For earlier records, run sluice redrive --before-start.
  ExistingTableName:
    Type: String
    Default: ""
    Description: The DynamoDB table to write to. Empty creates one.
  PipelineFile:
    Type: String
    Default: ""
    AllowedPattern: ^(pipeline/.+)?$
    Description: A file in the folder pipeline, which the build packs, such as pipeline/pipeline.yaml. Empty stores each record as it is.
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic that is told when an alarm fires and when it clears. Without one, no alarm reaches anyone.

  PartitionKeyName:
    Type: String
    Default: pk
    MinLength: 1
    Description: The new table's partition key.
  PartitionKeyType:
    Type: String
    Default: S
    AllowedValues: [S, "N", B]
  SortKeyName:
    Type: String
    Default: sk
    Description: The new table's sort key, or the word none.
  SortKeyType:
    Type: String
    Default: S
    AllowedValues: [S, "N", B]
  TtlAttribute:
    Type: String
    Default: ""
    Description: The new table's TTL attribute. Empty means none.
  WarmThroughput:
    Type: String
    Default: "0"
    AllowedPattern: ^(0|[4-9][0-9]{3}|[1-9][0-9]{4,})$
    ConstraintDescription: must be 0, or a whole number from 4000 up
    Description: Write units a second that the new table takes at once. 0 leaves DynamoDB's 4000. AWS charges for a raise, and it cannot be lowered.

  StreamRetentionHours:
    Type: Number
    Default: 24
    AllowedValues: [24, 48, 72, 168, 336, 720, 8760]
    Description: The new stream's retention, or the highest value not above the existing stream's. It sets the mapping's retries.
  ShardCount:
    Type: Number
    Default: 0
    MinValue: 0
    Description: The new stream's shards. 0 makes it on-demand.
  ExistingStreamArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:kinesis:[a-z0-9-]+:[0-9]{12}:stream/[\w.-]+)?$
    Description: In place of ExistingStreamName, a stream in this region, which may be another account's.
  EnhancedFanOut:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Read through a consumer with throughput of its own. Lambda can then lose records that are inside KPL aggregates.
  ExistingConsumerArn:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:kinesis:[a-z0-9-]+:[0-9]{12}:stream/[\w.-]+/consumer/[\w.-]+:[0-9]+)?$
    Description: Read through this fan-out consumer, which the stream's owner has registered. Name its stream too.
  Enabled:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: With false the mapping pauses, and keeps its place.
  CreateMapping:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: With false nothing reads the stream. Deploy so once before you change StartingPosition, or until another account has let the role read its stream.

  OtherTableNames:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: ^[\w.-]*$
    Description: The other tables that the pipeline writes to, in this account and region.
  PipelineVariables:
    Type: String
    Default: ""
    AllowedPattern: ^([A-Za-z_]\w*=.*)?$
    Description: Variables for the pipeline or transform, as NAME=value,OTHER=value. They are not secret.
  SecretArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The secrets that the pipeline's service headers name.

  EventBusName:
    Type: String
    Default: ""
    AllowedPattern: ^[\w./-]*$
    ConstraintDescription: must be the name of an event bus, not its ARN
    Description: An EventBridge bus in this account and region, to be told when a job ends. Empty sends no events.
  BacklogAlarmSeconds:
    Type: Number
    Default: 900
    MinValue: 1
    Description: Alarm when a hot key's documents have been parked for longer than this.
  UnmatchedAlarmPercent:
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 100
    Description: Alarm when at least this share of the documents is skipped because no route matches. 0 creates no alarm.
  MissedAlarmPercent:
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 100
    Description: Alarm when at least this many writes for each 100 documents are skipped because their if is false. 0 creates no alarm.
  CreateDashboard:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Create a CloudWatch dashboard. AWS charges for each one beyond an account's first three.

  KmsKeyArn:
    Type: String
    Default: ""
    Description: A customer key for what this stack creates. The worker may use it for anything else too.
  OtherKmsKeyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The customer keys of an existing stream, table or secret.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Run the worker in these subnets, from which it must reach DynamoDB, SQS and S3.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: The worker's security groups, with SubnetIds.
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A policy that bounds the worker's role.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  DeletionProtection:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Have DynamoDB refuse to delete the tables that this stack creates. Turn it on after the first deploy, whose rollback it would block.
  XRayTracing:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Have Lambda send a sample of the worker's invocations to X-Ray.

  BatchSize:
    Type: Number
    Default: 1000
    MinValue: 1
    MaxValue: 10000
  BatchingWindowSeconds:
    Type: Number
    Default: 1
    MinValue: 0
    MaxValue: 300
    Description: How long Lambda may wait to fill a batch.
  ParkConcurrency:
    Type: Number
    Default: 4
    MinValue: 2
    MaxValue: 1000
    Description: The most invocations that write parked documents at once.
  MemorySize:
    Type: Number
    Default: 1769
    MinValue: 256
    MaxValue: 10240
    Description: In MB. Lambda gives CPU in proportion, and one whole vCPU at 1769.
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
    Description: For x86_64, build with WORKER_ARCH=amd64 in the environment.

Rules:
  OneStream:
    Assertions:
      - Assert: !Or [!Equals [!Ref ExistingStreamName, ""], !Equals [!Ref ExistingStreamArn, ""]]
        AssertDescription: Give ExistingStreamName or ExistingStreamArn, not both.
  ConsumersStream:
    RuleCondition: !Not [!Equals [!Ref ExistingConsumerArn, ""]]
    Assertions:
      - Assert: !Or [!Not [!Equals [!Ref ExistingStreamName, ""]], !Not [!Equals [!Ref ExistingStreamArn, ""]]]
        AssertDescription: With ExistingConsumerArn, give the consumer's stream as ExistingStreamName or ExistingStreamArn.

Mappings:
  # Lambda saves a batch in the bucket only when its retries run out. A record that expires first is lost.
  # So the retries must end within the retention: 640 attempts of 60 s, each with a pause of up to 60 s,
  # take nine tenths of a day. That is in time only for a batch that was fresh when it first failed.
  ByRetention:
    "24": {Retries: 640}
    "48": {Retries: 1280}
    "72": {Retries: 1920}
    "168": {Retries: 4480}
    "336": {Retries: 8960}
    "720": {Retries: 10000}
    "8760": {Retries: 10000}

Conditions:
  HasStreamArn: !Not [!Equals [!Ref ExistingStreamArn, ""]]
  CreatesStream: !And [!Equals [!Ref ExistingStreamName, ""], !Equals [!Ref ExistingStreamArn, ""]]
  OnDemand: !Equals [!Ref ShardCount, "0"]
  CreatesConsumer: !And [!Equals [!Ref EnhancedFanOut, "true"], !Equals [!Ref ExistingConsumerArn, ""]]
  FansOut: !Or [!Equals [!Ref EnhancedFanOut, "true"], !Not [!Equals [!Ref ExistingConsumerArn, ""]]]
  HasMapping: !Equals [!Ref CreateMapping, "true"]
  StartsAtAnEnd: !Or [!Equals [!Ref StartingPosition, TRIM_HORIZON], !Equals [!Ref StartingPosition, LATEST]]
  CreatesTable: !Equals [!Ref ExistingTableName, ""]
  HasSortKey: !Not [!Or [!Equals [!Ref SortKeyName, ""], !Equals [!Ref SortKeyName, none]]]
  HasTtl: !Not [!Equals [!Ref TtlAttribute, ""]]
  WarmsTable: !Not [!Equals [!Ref WarmThroughput, "0"]]
  HasOtherTables: !Not [!Equals [!Join ["", !Ref OtherTableNames], ""]]
  HasPipeline: !Not [!Equals [!Ref PipelineFile, ""]]
  HasVariables: !Not [!Equals [!Ref PipelineVariables, ""]]
  HasSecrets: !Not [!Equals [!Join ["", !Ref SecretArns], ""]]
  SendsEvents: !Not [!Equals [!Ref EventBusName, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasOtherKeys: !Not [!Equals [!Join ["", !Ref OtherKmsKeyArns], ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  WatchesUnmatched: !Not [!Equals [!Ref UnmatchedAlarmPercent, "0"]]
  WatchesMissed: !Not [!Equals [!Ref MissedAlarmPercent, "0"]]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]
  ProtectsTables: !Equals [!Ref DeletionProtection, "true"]
  Traces: !Equals [!Ref XRayTracing, "true"]

# Whatever keeps data outlives the stack. RetainExceptOnCreate still lets a first deploy that fails remove it.
Resources:
  Stream:
    Type: AWS::Kinesis::Stream
    Condition: CreatesStream
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionPeriodHours: !Ref StreamRetentionHours
      ShardCount: !If [OnDemand, !Ref AWS::NoValue, !Ref ShardCount]
      StreamModeDetails:
        StreamMode: !If [OnDemand, ON_DEMAND, PROVISIONED]
      StreamEncryption:
        EncryptionType: KMS
        KeyId: !If [HasKey, !Ref KmsKeyArn, alias/aws/kinesis]

  Consumer:
    Type: AWS::Kinesis::StreamConsumer
    Condition: CreatesConsumer
    Metadata:
      # cfn-lint tries the empty ExistingStreamName, with which that branch is not taken.
      cfn-lint: {config: {ignore_checks: [W1031]}}
    Properties:
      ConsumerName: !Ref AWS::StackName
      StreamARN: !If [CreatesStream, !GetAtt Stream.Arn, !If [HasStreamArn, !Ref ExistingStreamArn, !Sub "arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${ExistingStreamName}"]]

  Table:
    Type: AWS::DynamoDB::Table
    Condition: CreatesTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      DeletionProtectionEnabled: !If [ProtectsTables, true, !Ref AWS::NoValue]
      AttributeDefinitions:
        - {AttributeName: !Ref PartitionKeyName, AttributeType: !Ref PartitionKeyType}
        - !If [HasSortKey, {AttributeName: !Ref SortKeyName, AttributeType: !Ref SortKeyType}, !Ref AWS::NoValue]
      KeySchema:
        - {AttributeName: !Ref PartitionKeyName, KeyType: HASH}
        - !If [HasSortKey, {AttributeName: !Ref SortKeyName, KeyType: RANGE}, !Ref AWS::NoValue]
      TimeToLiveSpecification: !If [HasTtl, {AttributeName: !Ref TtlAttribute, Enabled: true}, !Ref AWS::NoValue]
      WarmThroughput: !If [WarmsTable, {WriteUnitsPerSecond: !Ref WarmThroughput}, !Ref AWS::NoValue]
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  StatusTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      DeletionProtectionEnabled: !If [ProtectsTables, true, !Ref AWS::NoValue]
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expiresAt, Enabled: true}
      StreamSpecification: !If [SendsEvents, {StreamViewType: KEYS_ONLY}, !Ref AWS::NoValue]
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  DeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # It has no redrive policy: the worker itself makes dead letters of parked documents that cannot be written.
  ParkQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      # Lambda wants at least the function's timeout.
      VisibilityTimeout: 120
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration: {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: !If [HasKey, {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}, {SSEAlgorithm: AES256}]
      LifecycleConfiguration:
        # Payloads outlive their messages. Abandoned batches stay until a redrive has applied them.
        Rules:
          - {Status: Enabled, Prefix: dead-letters/, ExpirationInDays: 30}
          - {Status: Enabled, Prefix: parked/, ExpirationInDays: 30}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool:
                aws:SecureTransport: false

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Role:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        # The calls of the worker's own code. A test compares the two.
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Table
                Effect: Allow
                Action: [dynamodb:DescribeTable, dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem, dynamodb:BatchGetItem, dynamodb:BatchWriteItem]
                Resource: !If [CreatesTable, !GetAtt Table.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}"]
              - !If
                - HasOtherTables
                - Sid: OtherTables
                  Effect: Allow
                  Action: [dynamodb:DescribeTable, dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem, dynamodb:BatchGetItem, dynamodb:BatchWriteItem]
                  # Join's delimiter must be a constant, so the condition names the account and the region.
                  Resource: !Split [",", !Sub ["arn:*:dynamodb:*:*:table/${Names}", {Names: !Join [",arn:*:dynamodb:*:*:table/", !Ref OtherTableNames]}]]
                  Condition:
                    StringEquals:
                      aws:ResourceAccount: !Ref AWS::AccountId
                      aws:RequestedRegion: !Ref AWS::Region
                - !Ref AWS::NoValue
              - Sid: StatusTable
                Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
                Resource: !GetAtt StatusTable.Arn
              - Sid: DeadLetters
                Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt DeadLetters.Arn
              - Sid: Payloads
                Effect: Allow
                Action: [s3:PutObject]
                Resource: !Sub ${Bucket.Arn}/dead-letters/*
              - Sid: ParkQueue
                Effect: Allow
                Action: [sqs:SendMessage, sqs:ChangeMessageVisibility]
                Resource: !GetAtt ParkQueue.Arn
              - Sid: Parcels
                Effect: Allow
                Action: [s3:PutObject, s3:GetObject]
                Resource: !Sub ${Bucket.Arn}/parked/*
              - !If
                - SendsEvents
                - Sid: Events
                  Effect: Allow
                  Action: [events:PutEvents]
                  Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}
                - !Ref AWS::NoValue
              - !If
                - HasSecrets
                - Sid: Secrets
                  Effect: Allow
                  Action: [secretsmanager:GetSecretValue]
                  Resource: !Ref SecretArns
                - !Ref AWS::NoValue
        # The calls that AWS makes in the worker's name. With fan-out the worker also reads single records of the stream.
        - PolicyName: platform
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Mapping
                Effect: Allow
                Action: [kinesis:DescribeStream, kinesis:DescribeStreamSummary, kinesis:ListShards, kinesis:GetShardIterator, kinesis:GetRecords]
                Resource: !If [CreatesStream, !GetAtt Stream.Arn, !If [HasStreamArn, !Ref ExistingStreamArn, !Sub "arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${ExistingStreamName}"]]
              - !If
                - FansOut
                - Sid: FanOut
                  Effect: Allow
                  Action: [kinesis:DescribeStreamConsumer, kinesis:SubscribeToShard]
                  Resource: !If [CreatesConsumer, !GetAtt Consumer.ConsumerARN, !Ref ExistingConsumerArn]
                - !Ref AWS::NoValue
              - Sid: ParkMapping
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt ParkQueue.Arn
              - !If
                - SendsEvents
                - Sid: JobsMapping
                  Effect: Allow
                  Action: [dynamodb:DescribeStream, dynamodb:ListStreams, dynamodb:GetShardIterator, dynamodb:GetRecords]
                  Resource: !Sub ${StatusTable.Arn}/stream/*
                - !Ref AWS::NoValue
              - Sid: OnFailure
                Effect: Allow
                Action: [s3:PutObject, s3:ListBucket]
                Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
                Condition:
                  StringEquals:
                    s3:ResourceAccount: !Ref AWS::AccountId
              - Sid: Logs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - !If
                - Traces
                - Sid: Traces
                  Effect: Allow
                  Action: [xray:PutTraceSegments, xray:PutTelemetryRecords]
                  Resource: "*"
                - !Ref AWS::NoValue
              - !If
                - HasKey
                - Sid: Key
                  Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Ref KmsKeyArn
                - !Ref AWS::NoValue
              - !If
                - HasOtherKeys
                - Sid: OtherKeys
                  Effect: Allow
                  Action: [kms:Decrypt]
                  Resource: !Ref OtherKmsKeyArns
                - !Ref AWS::NoValue
              - !If
                - InVpc
                - Sid: Network
                  Effect: Allow
                  Action: [ec2:CreateNetworkInterface, ec2:DescribeNetworkInterfaces, ec2:DescribeSubnets, ec2:DeleteNetworkInterface, ec2:AssignPrivateIpAddresses, ec2:UnassignPrivateIpAddresses]
                  Resource: "*"
                - !Ref AWS::NoValue
              - !If
                - InVpc
                - Sid: NoNetworkForCode
                  Effect: Deny
                  Action: ec2:*
                  Resource: "*"
                  # Only the calls of a function's own code carry this key.
                  Condition:
                    ArnLike:
                      lambda:SourceFunctionArn: "arn:*:lambda:*:*:function:*"
                - !Ref AWS::NoValue

  # For whoever runs the sluice command. A test compares it with the command's calls.
  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Stack
            Effect: Allow
            Action: [cloudformation:DescribeStacks]
            Resource: !Ref AWS::StackId
          - Sid: Stream
            Effect: Allow
            Action: [kinesis:DescribeStreamSummary, kinesis:ListShards, kinesis:PutRecords, kinesis:GetShardIterator, kinesis:GetRecords]
            Resource: !If [CreatesStream, !GetAtt Stream.Arn, !If [HasStreamArn, !Ref ExistingStreamArn, !Sub "arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${ExistingStreamName}"]]
          - Sid: Table
            Effect: Allow
            Action: [dynamodb:DescribeTable, dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem, dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:DescribeTimeToLive]
            Resource: !If [CreatesTable, !GetAtt Table.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTableName}"]
          - !If
            - HasOtherTables
            - Sid: OtherTables
              Effect: Allow
              Action: [dynamodb:DescribeTable, dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem, dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:DescribeTimeToLive]
              Resource: !Split [",", !Sub ["arn:*:dynamodb:*:*:table/${Names}", {Names: !Join [",arn:*:dynamodb:*:*:table/", !Ref OtherTableNames]}]]
              Condition:
                StringEquals:
                  aws:ResourceAccount: !Ref AWS::AccountId
                  aws:RequestedRegion: !Ref AWS::Region
            - !Ref AWS::NoValue
          - Sid: StatusTable
            Effect: Allow
            Action: [dynamodb:DescribeTable, dynamodb:DescribeTimeToLive, dynamodb:Query, dynamodb:Scan, dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:ConditionCheckItem]
            Resource: !GetAtt StatusTable.Arn
          - Sid: DeadLetters
            Effect: Allow
            Action: [sqs:GetQueueAttributes, sqs:ReceiveMessage, sqs:ChangeMessageVisibility, sqs:DeleteMessage, sqs:SendMessage]
            Resource: !GetAtt DeadLetters.Arn
          - Sid: ParkQueue
            Effect: Allow
            Action: [sqs:GetQueueAttributes]
            Resource: !GetAtt ParkQueue.Arn
          - Sid: Bucket
            Effect: Allow
            Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject]
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
          - !If
            - SendsEvents
            - Sid: Events
              Effect: Allow
              Action: [events:DescribeEventBus]
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}
            - !Ref AWS::NoValue
          - Sid: Mappings
            Effect: Allow
            Action: [lambda:ListEventSourceMappings]
            Resource: "*"
          - Sid: Pause
            Effect: Allow
            Action: [lambda:UpdateEventSourceMapping]
            Resource:
              - !If [HasMapping, !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:${Mapping}", !Ref AWS::NoValue]
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:${ParkMapping}
          - Sid: Worker
            Effect: Allow
            Action: [lambda:GetFunction]
            Resource: !GetAtt Worker.Arn
          - Sid: WorkersRole
            Effect: Allow
            Action: [iam:SimulatePrincipalPolicy]
            Resource: !GetAtt Role.Arn
          - Sid: Alarms
            Effect: Allow
            Action: [cloudwatch:DescribeAlarms]
            Resource: "*"
          - !If
            - HasTopic
            - Sid: AlarmTopic
              Effect: Allow
              Action: [sns:GetTopicAttributes]
              Resource: !Ref AlarmTopicArn
            - !Ref AWS::NoValue
          - !If
            - HasSecrets
            - Sid: Secrets
              Effect: Allow
              Action: [secretsmanager:DescribeSecret, secretsmanager:GetSecretValue]
              Resource: !Ref SecretArns
            - !Ref AWS::NoValue
          - !If
            - HasKey
            - Sid: Key
              Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref KmsKeyArn
            - !Ref AWS::NoValue
          - !If
            - HasOtherKeys
            - Sid: OtherKeys
              Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref OtherKmsKeyArns
            - !Ref AWS::NoValue

  Worker:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      CodeUri: .
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
      Timeout: 60
      Role: !GetAtt Role.Arn
      Tracing: !If [Traces, Active, PassThrough]
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      LoggingConfig:
        LogGroup: !Ref Logs
      Environment:
        Variables:
          TABLE_NAME: !If [CreatesTable, !Ref Table, !Ref ExistingTableName]
          STATUS_TABLE_NAME: !Ref StatusTable
          DLQ_URL: !Ref DeadLetters
          PAYLOAD_BUCKET: !Ref Bucket
          PARK_QUEUE_URL: !Ref ParkQueue
          EVENT_BUS_NAME: !Ref EventBusName
          PIPELINE_FILE: !Ref PipelineFile
          PIPELINE_VARIABLES: !Ref PipelineVariables

  # CloudFormation replaces a mapping by creating the new one first, and Lambda refuses a second mapping for one
  # stream and function. So a new StartingPosition takes two deploys: one with CreateMapping=false, and one with true.
  Mapping:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasMapping
    Properties:
      FunctionName: !Ref Worker
      EventSourceArn: !If
        - FansOut
        - !If [CreatesConsumer, !GetAtt Consumer.ConsumerARN, !Ref ExistingConsumerArn]
        - !If [CreatesStream, !GetAtt Stream.Arn, !If [HasStreamArn, !Ref ExistingStreamArn, !Sub "arn:${AWS::Partition}:kinesis:${AWS::Region}:${AWS::AccountId}:stream/${ExistingStreamName}"]]
      Enabled: !Ref Enabled
      StartingPosition: !If [StartsAtAnEnd, !Ref StartingPosition, AT_TIMESTAMP]
      StartingPositionTimestamp: !If [StartsAtAnEnd, !Ref AWS::NoValue, !Ref StartingPosition]
      BatchSize: !Ref BatchSize
      MaximumBatchingWindowInSeconds: !Ref BatchingWindowSeconds
      # The worker keeps one checkpoint for each shard, so a shard must have one invocation at a time.
      ParallelizationFactor: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      # Lambda would halve a failing batch down to one record, and spend all the retries on that one. Only that
      # record would reach the bucket before the rest expire. The worker sets bad records aside by itself.
      BisectBatchOnFunctionError: false
      MaximumRetryAttempts: !FindInMap [ByRetention, !Ref StreamRetentionHours, Retries]
      DestinationConfig:
        OnFailure:
          Destination: !GetAtt Bucket.Arn
      MetricsConfig:
        Metrics: [EventCount]

  ParkMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref Worker
      EventSourceArn: !GetAtt ParkQueue.Arn
      BatchSize: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref ParkConcurrency

  JobsMapping:
    Type: AWS::Lambda::EventSourceMapping
    Condition: SendsEvents
    Properties:
      FunctionName: !Ref Worker
      EventSourceArn: !GetAtt StatusTable.StreamArn
      StartingPosition: TRIM_HORIZON
      # Each batch of each shard changes its job, so a large batch here lets one read of the job cover many changes.
      BatchSize: 1000
      MaximumBatchingWindowInSeconds: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      FilterCriteria:
        Filters:
          - Pattern: '{"dynamodb":{"Keys":{"pk":{"S":[{"prefix":"job#"}]}}},"eventName":["INSERT","MODIFY"]}'

  # A worker that is never invoked reports nothing, so these three alarms use only what AWS reports.
  # Lambda may count a throttled or refused invocation as invoked, so this alarm subtracts the failed records.
  StalledAlarm:
    Type: AWS::CloudWatch::Alarm
    Metadata:
      # cfn-lint tries the empty ExistingStreamName, with which that branch is not taken.
      cfn-lint: {config: {ignore_checks: [W1030]}}
    Properties:
      AlarmDescription: !Sub "The stream has had records for 15 minutes, and the worker has finished none. They are lost when they expire. Start with: sluice doctor --stack ${AWS::StackName}"
      Metrics:
        - Id: result
          ReturnData: true
          Expression: IF(FILL(arrived, 0) > 0 && FILL(invoked, 0) <= FILL(failed, 0), 1, 0)
        - Id: arrived
          ReturnData: false
          MetricStat:
            Stat: Sum
            Period: 300
            Metric:
              Namespace: AWS/Kinesis
              MetricName: IncomingRecords
              Dimensions:
                - Name: StreamName
                  Value: !If [CreatesStream, !Ref Stream, !If [HasStreamArn, !Select [1, !Split ["/", !Sub "${ExistingStreamArn}/"]], !Ref ExistingStreamName]]
        - Id: invoked
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda, MetricName: InvokedEventCount, Dimensions: [{Name: EventSourceMappingUUID, Value: !If [HasMapping, !Ref Mapping, none]}]}}
        - Id: failed
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda, MetricName: FailedInvokeEventCount, Dimensions: [{Name: EventSourceMappingUUID, Value: !If [HasMapping, !Ref Mapping, none]}]}}
      EvaluationPeriods: 3
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  # StalledAlarm cannot see another account's stream, or one whose records are minutes apart. This alarm can,
  # because Lambda reports even a read that finds no record.
  NotReadingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "Lambda has not read the stream for 15 minutes: the mapping is paused, missing, blocked or not allowed to read. Records are lost when they expire. Start with: sluice doctor --stack ${AWS::StackName}"
      Namespace: AWS/Lambda
      MetricName: PolledEventCount
      Dimensions: [{Name: EventSourceMappingUUID, Value: !If [HasMapping, !Ref Mapping, none]}]
      Statistic: SampleCount
      Period: 300
      EvaluationPeriods: 3
      Threshold: 1
      ComparisonOperator: LessThanThreshold
      TreatMissingData: breaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ThrottledInvocationsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda has refused to invoke the worker in three of the last five minutes. Raise the reserved concurrency of the function, or the limit of the account.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "Documents have failed. They wait in the dead-letter queue, which drops them after 14 days. Start with: sluice status --stack ${AWS::StackName}"
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: ignore
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  IteratorAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A shard is more than 15 minutes behind. The worker's log names the hot keys or the failing dependency.
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      Threshold: 900000
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  BacklogAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "A hot key gets more writes than its partition takes, and its documents have been parked for a long time. See which key: sluice top --stack ${AWS::StackName}"
      Namespace: Sluice
      MetricName: BacklogAge
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: !Ref BacklogAlarmSeconds
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  # The worker reports BacklogAge only when it is given a parcel. SQS reports this age even when it is not.
  ParkQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "Parked documents are not reaching the worker, and their queue drops them after 14 days. Start with: sluice doctor --stack ${AWS::StackName}"
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt ParkQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: !Ref BacklogAlarmSeconds
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  # The age that SQS reports leaves out a message that has been received three times, as a failing parcel has.
  FailingParcelsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Parked documents have kept failing for 15 minutes, and will become dead letters after three days. The log of the worker says why.
      Namespace: Sluice
      MetricName: ParcelsFailed
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The worker cannot start, crashes or times out. Its log says why; the records stay on the stream.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  DeploymentFaultsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The worker is denied access, or a resource is missing. Its log gives the remedy; the records stay on the stream.
      Namespace: Sluice
      MetricName: DeploymentFaults
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  OutagesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The worker has waited for a dependency in three of the last five minutes. Its log says which; the records stay on the stream.
      Namespace: Sluice
      MetricName: Outages
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  AbandonedBatchesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "Lambda gave up on a batch and put it in the bucket. Fix the cause, then: sluice redrive --stack ${AWS::StackName}"
      Namespace: AWS/Lambda
      MetricName: OnFailureDestinationDeliveredEventCount
      Dimensions: [{Name: EventSourceMappingUUID, Value: !If [HasMapping, !Ref Mapping, none]}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  DeliveryFailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda gave up on a batch and could not put it in the bucket. Its records are only on the stream, until they expire.
      Namespace: AWS/Lambda
      MetricName: DestinationDeliveryFailures
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  UnmatchedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: WatchesUnmatched
    Properties:
      AlarmDescription: !Sub "Many documents match no route, and are skipped. A producer may have changed its records. See in which job: sluice top --stack ${AWS::StackName}"
      Metrics:
        - Id: result
          ReturnData: true
          Expression: 100 * FILL(unmatched, 0) / (written + superseded + skipped)
        - Id: unmatched
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: Sluice, MetricName: Unmatched, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}}
        - Id: written
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: Sluice, MetricName: Written, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}}
        - Id: superseded
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: Sluice, MetricName: Superseded, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}}
        - Id: skipped
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: Sluice, MetricName: Skipped, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}}
      EvaluationPeriods: 2
      Threshold: !Ref UnmatchedAlarmPercent
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  MissedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: WatchesMissed
    Properties:
      AlarmDescription: !Sub "Many writes are skipped because their if is false. The records that create their items may be missing. Start with: sluice top --stack ${AWS::StackName}"
      Metrics:
        - Id: result
          ReturnData: true
          Expression: 100 * FILL(missed, 0) / (written + superseded + skipped)
        - Id: missed
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: Sluice, MetricName: Missed, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}}
        - Id: written
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: Sluice, MetricName: Written, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}}
        - Id: superseded
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: Sluice, MetricName: Superseded, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}}
        - Id: skipped
          ReturnData: false
          MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: Sluice, MetricName: Skipped, Dimensions: [{Name: FunctionName, Value: !Ref Worker}]}}
      EvaluationPeriods: 2
      Threshold: !Ref MissedAlarmPercent
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      # An account has one list of dashboards for all its regions.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub
        - |
          {"widgets": [
            {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Lag", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "IteratorAge", "FunctionName", "${Worker}", {"label": "Age of the newest record in a batch, in ms", "stat": "Maximum"}]
            ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Throughput", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Kinesis", "IncomingRecords", "StreamName", "${StreamName}", {"label": "Records put on the stream"}],
              ["AWS/Lambda", "InvokedEventCount", "EventSourceMappingUUID", "${MappingId}", {"label": "Records given to the worker"}],
              ["Sluice", "Written", "FunctionName", "${Worker}", {"label": "Documents written"}],
              ["Sluice", "Superseded", "FunctionName", "${Worker}", {"label": "Documents superseded"}],
              ["Sluice", "Skipped", "FunctionName", "${Worker}", {"label": "Documents skipped"}],
              ["Sluice", "Unmatched", "FunctionName", "${Worker}", {"label": "Documents that match no route"}],
              ["Sluice", "Missed", "FunctionName", "${Worker}", {"label": "Writes whose if was false"}]
            ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Throttles", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Sluice", "Throttles", "FunctionName", "${Worker}", {"label": "Calls that were throttled"}],
              ["Sluice", "Retries", "FunctionName", "${Worker}", {"label": "Calls that were retried"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${Worker}", {"label": "Invocations that Lambda throttled", "yAxis": "right"}]
            ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Failures", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Sluice", "Invalid", "FunctionName", "${Worker}", {"label": "Invalid documents"}],
              ["Sluice", "Rejected", "FunctionName", "${Worker}", {"label": "Rejected documents"}],
              ["Sluice", "Exhausted", "FunctionName", "${Worker}", {"label": "Documents that ran out of attempts"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${Worker}", {"label": "Crashes and timeouts"}],
              ["AWS/Lambda", "OnFailureDestinationDeliveredEventCount", "EventSourceMappingUUID", "${MappingId}", {"label": "Records in abandoned batches"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetters.QueueName}", {"label": "Dead letters waiting", "stat": "Maximum", "yAxis": "right"}]
            ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Backlog of parked documents", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Sluice", "Parked", "FunctionName", "${Worker}", {"label": "Documents parked"}],
              ["Sluice", "Drained", "FunctionName", "${Worker}", {"label": "Parked documents finished"}],
              ["Sluice", "ParcelsFailed", "FunctionName", "${Worker}", {"label": "Parcels that failed"}],
              ["Sluice", "BacklogAge", "FunctionName", "${Worker}", {"label": "Oldest parked document, in seconds", "stat": "Maximum", "yAxis": "right"}]
            ]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {"title": "Outages", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Sluice", "Outages", "FunctionName", "${Worker}", {"label": "Invocations that waited for a dependency"}],
              ["Sluice", "DeploymentFaults", "FunctionName", "${Worker}", {"label": "Invocations that lacked access or a resource"}],
              ["Sluice", "BatchesHandedBack", "FunctionName", "${Worker}", {"label": "Batches that Lambda must send again"}]
            ]}}
          ]}
        - MappingId: !If [HasMapping, !Ref Mapping, none]
          StreamName: !If [CreatesStream, !Ref Stream, !If [HasStreamArn, !Select [1, !Split ["/", !Sub "${ExistingStreamArn}/"]], !Ref ExistingStreamName]]

Outputs:
  TableName:
    Value: !If [CreatesTable, !Ref Table, !Ref ExistingTableName]
  StatusTableName:
    Value: !Ref StatusTable
  DlqUrl:
    Value: !Ref DeadLetters
  PayloadBucket:
    Value: !Ref Bucket
  ParkQueueUrl:
    Value: !Ref ParkQueue
  EventBusName:
    Condition: SendsEvents
    Value: !Ref EventBusName
  StreamName:
    Value: !If [CreatesStream, !Ref Stream, !If [HasStreamArn, !Ref ExistingStreamArn, !Ref ExistingStreamName]]
  PipelineFile:
    Condition: HasPipeline
    Value: !Ref PipelineFile
  PipelineVariables:
    Condition: HasVariables
    Value: !Ref PipelineVariables
  LogGroup:
    Value: !Ref Logs
  FunctionName:
    Value: !Ref Worker
  RoleName:
    Value: !Ref Role
  RoleArn:
    Value: !GetAtt Role.Arn
  DashboardName:
    Condition: HasDashboard
    Value: !Ref Dashboard
  OperatorPolicyArn:
    Value: !Ref OperatorPolicy
