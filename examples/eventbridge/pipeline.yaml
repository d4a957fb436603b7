# EventBridge events that each have a few fields of a shipment, merged into one item. The merge is shallow: a nested object is replaced whole.
# Give the rule's target the partition key path $.detail.shipmentId, so that a shipment's events stay in order on one shard.
item: detail
write: merge
set:
  pk: "SHIPMENT#{detail.shipmentId}"
  sk: STATE
  lastEvent: "{detail-type}"
  lastEventAt: "{time}"
delete_when: {detail-type: Shipment Cancelled}
