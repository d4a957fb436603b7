# Order events of several kinds. Each document takes the first route that it matches.
routes:
  - when: {type: [placed, changed]}
    writes:
      - set: &order {pk: "ORDER#{id | pad 6}", sk: ORDER}
        omit: [type, card]
      # A second item, to list a customer's orders.
      - set: {pk: "CUSTOMER#{customer | required | lower}", sk: "ORDER#{id | pad 6}"}
        pick: [total]
  - when: {type: shipped}
    # if: exists skips a shipment whose order is not in the table. Add else: fail to get a dead letter instead.
    writes: [{write: merge, if: exists, set: *order, pick: [carrier]}]
  - when: {type: cancelled}
    writes:
      - {write: delete, set: *order}
      - {write: delete, set: {pk: "CUSTOMER#{customer | required | lower}", sk: "ORDER#{id | pad 6}"}}
unmatched: skip
