# SNS notifications, whose Message has JSON in a string, with every value as text.
parse: [Message]
types: {Message.price: number, Message.active: bool, Message.tags: string_set}
item: Message
set: {pk: "PRODUCT#{Message.sku}", sk: PRICE}
ttl: {attribute: expiresAt, from: Message.until, optional: true}
