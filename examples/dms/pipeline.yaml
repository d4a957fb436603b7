# Row changes from AWS DMS, for a table whose key is id.
# DMS leaves out null columns, so this puts each row. A merge would keep the old value of a column that has become null.
format: dms
