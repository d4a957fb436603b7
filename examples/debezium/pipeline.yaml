# Mirrors a database from Debezium's change events. id is the row's column, and source.table comes from the event around the row.
format: debezium
set:
  pk: "{source.table | upper}#{id}"
  sk: ROW
