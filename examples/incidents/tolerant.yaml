# The fix for the bad producer: it takes a total that is text, and both names for an order.
types: {total: number}
routes:
  - when: {type: [placed, order_placed]}
    writes:
      - set: {pk: "ORDER#{id}", sk: ORDER}
        omit: [card]
      - write: update
        set: {pk: "DAY#{at | date}", sk: TOTAL}
        add: {orders: 1, revenue: "{total}"}
  - when: {type: viewed}
    writes:
      - set: {pk: "PRODUCT#{product}", sk: "VIEW#{id}"}
unmatched: skip
