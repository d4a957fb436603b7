# A CloudWatch Logs subscription: one item for each log event, kept for 30 days.
# A log event has no logGroup or logStream, so Sluice takes those from the record that contains it.
each: logEvents
skip_when: {messageType: CONTROL_MESSAGE}
set:
  pk: "{logGroup}#{logStream}"
  sk: "{id}"
ttl: {attribute: expiresAt, from: timestamp, unit: ms, after: 720h}
job: logGroup
