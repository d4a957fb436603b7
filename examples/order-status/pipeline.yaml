# An order's status only moves forward, in whatever order its events arrive.
routes:
  - when: {status: placed}
    writes:
      - {write: merge, set: &order {pk: "ORDER#{id}"}, pick: [total]}
      - write: merge
        if: {status: {present: false}}
        set: &open {pk: "ORDER#{id}", openSince: "{placedAt}"}
        pick: [status]
  - when: {status: paid}
    writes:
      - {write: merge, set: *order, pick: [payment]}
      - write: merge
        if: {status: [{present: false}, placed]}
        set: *open
        pick: [status]
  - when: {status: shipped}
    writes:
      - {write: merge, set: *order, pick: [status, carrier], remove: [openSince]}
