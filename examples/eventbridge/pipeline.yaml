# EventBridge events that each bring a few fields of a shipment, merged into one item.
# Give the rule's target the partition key path $.detail.shipmentId, so that a shipment keeps to one shard.
item: detail
write: merge
set:
  pk: "SHIPMENT#{detail.shipmentId}"
  sk: STATE
  lastEvent: "{detail-type}"
  lastEventAt: "{time}"
delete_when: {detail-type: Shipment Cancelled}
