# A CloudWatch Logs subscription: one item for each log event, kept for 30 days.
# A path that the event lacks is looked up in the record around it.
each: logEvents
skip_when: {messageType: CONTROL_MESSAGE}
set:
  pk: "{logGroup}#{logStream}"
  sk: "{id}"
ttl: {attribute: expiresAt, from: timestamp, unit: ms, after: 720h}
job: logGroup
