# The bad pipeline: it stores card numbers, and adds the tax to the revenue in place of the total.
routes:
  - when: {type: placed}
    writes:
      - set: {pk: "ORDER#{id}", sk: ORDER}
      - write: update
        set: {pk: "DAY#{at | date}", sk: TOTAL}
        add: {orders: 1, revenue: "{tax}"}
  - when: {type: viewed}
    writes:
      - set: {pk: "PRODUCT#{product}", sk: "VIEW#{id}"}
unmatched: skip
