# Copies a live table whose key is id into a table with new keys. Its export and its change records may come in any order.
format: dynamodb
set:
  pk: "CUSTOMER#{customer}"
  sk: "ORDER#{id}"
