# Row changes from AWS DMS, for a table whose key is id.
# Each record has the whole row, and DMS leaves out null columns: so put, not merge.
# metadata.timestamp is when the message was built, not the commit, so it is no version.
item: data
delete_when: {metadata.operation: delete}
skip_when: {metadata.record-type: control}
