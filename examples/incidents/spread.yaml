# The fix for the hot key: each view has a partition key of its own.
routes:
  - when: {type: placed}
    writes:
      - set: {pk: "ORDER#{id}", sk: ORDER}
        omit: [card]
      - write: update
        set: {pk: "DAY#{at | date}", sk: TOTAL}
        add: {orders: 1, revenue: "{total}"}
  - when: {type: viewed}
    writes:
      - set: {pk: "PRODUCT#{product}#{id}", sk: VIEW}
unmatched: skip
