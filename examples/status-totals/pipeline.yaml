# How many orders have each status now, and what they are worth.
format: debezium
write: update
track: true
set: {pk: "STATUS#{status}"}
add: {orders: 1, cents: "{cents}"}
