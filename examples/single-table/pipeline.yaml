# Orders in a single-table design: computed keys, an index, a version and an expiry.
set:
  pk: "CUSTOMER#{customer.id}"
  sk: "ORDER#{orderId}"
  gsi1pk: "STATUS#{status}"
  gsi1sk: "{updatedAt}"
  type: order
version: updatedAt
ttl: {attribute: expiresAt, from: updatedAt, after: 2160h}
schema: order.schema.json
