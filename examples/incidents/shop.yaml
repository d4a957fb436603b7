# The shop's pipeline, before any incident.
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
      - set: {pk: "PRODUCT#{product}", sk: "VIEW#{id}"}
unmatched: skip
