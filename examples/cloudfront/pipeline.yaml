# CloudFront's real-time logs. Name the fields that the log configuration has, in the order in which CloudFront writes them.
format: tsv
columns: [time, ip, status, path, request, bytes]
missing: "-"
types: {time: number, status: number, bytes: number}
set:
  pk: "DAY#{time | date}"
  sk: "{time | iso}#{request}"
