# Row changes from AWS DMS, for a table whose key is id.
# DMS leaves out null columns, so this puts each row: a merge would keep a value that has become null.
format: dms
