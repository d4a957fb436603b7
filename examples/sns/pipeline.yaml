# SNS notifications. Message is a string that contains JSON, and every value in that JSON is text.
parse: [Message]
types: {Message.price: number, Message.active: bool, Message.tags: string_set}
item: Message
set: {pk: "PRODUCT#{Message.sku}", sk: PRICE}
ttl: {attribute: expiresAt, from: Message.until, optional: true}
