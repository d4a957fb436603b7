package front

import (
	"cmp"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/emulator/dynamo"
	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

// Action is what a DynamoDB call does to one item.
type Action struct {
	// Name is the IAM action that it needs, such as PutItem.
	Name, Table     string
	Partition, Sort string
	// Item is the item put, or the values of an update.
	Item dynamo.Item
	// Units is its cost in write units, by what it sends. A larger stored item is charged for afterwards.
	Units int

	request *tableRequest
}

// tableRequest holds what the front reads of any DynamoDB request, or of an action inside one.
type tableRequest struct {
	TableName                             string
	Item, Key                             dynamo.Item
	ExpressionAttributeValues             jsontext.Value
	ExpressionAttributeNames              jsontext.Value
	UpdateExpression, ConditionExpression string
	ReturnConsumedCapacity                string

	KeySchema              []keyElement
	GlobalSecondaryIndexes []indexDefinition
	RequestItems           map[string][]bulkRequest
	TransactItems          []struct{ Put, Update, Delete, ConditionCheck *tableRequest }
}

type keyElement struct{ AttributeName string }

type bulkRequest struct {
	PutRequest    *struct{ Item dynamo.Item } `json:",omitzero"`
	DeleteRequest *struct{ Key dynamo.Item }  `json:",omitzero"`
}

type bulkCall struct{ RequestItems map[string][]bulkRequest }

type bulkReply struct{ UnprocessedItems map[string][]bulkRequest }

const maxBulkItems, maxTransactionItems, maxExpressionBytes = 25, 100, 4 << 10

func (e *exchange) prepareDynamoDB() func(http.ResponseWriter) {
	if e.Operation == "BatchGetItem" { // Its RequestItems are not those of a write.
		e.readBatchGet()
		return e.pass
	}
	var request tableRequest
	if err := json.Unmarshal(e.Body, &request); err != nil {
		return func(w http.ResponseWriter) { e.fail(w, "SerializationException", err.Error()) }
	}
	bulk, refusal := e.readActions(&request)
	switch {
	case refusal != "":
		return func(w http.ResponseWriter) { e.fail(w, Validation, refusal) }
	case e.Operation == "BatchWriteItem":
		return func(w http.ResponseWriter) { e.writeBulk(w, bulk) }
	}
	return func(w http.ResponseWriter) {
		e.countCall()
		for i, action := range e.Actions {
			if unmet := e.charge(action); unmet != nil {
				e.throttle(w, i, unmet)
				return
			}
		}
		if request.ReturnConsumedCapacity == "" || request.ReturnConsumedCapacity == "NONE" {
			e.passAndStream(w)
		} else {
			e.passWithCapacity(w)
		}
		e.surcharge(w.Header().Values(dynamo.SizesHeader))
	}
}

// readBatchGet fills in the call's actions. What is wrong with it is for the table to refuse.
func (e *exchange) readBatchGet() {
	var request struct {
		RequestItems map[string]struct{ Keys []dynamo.Item }
	}
	_ = json.Unmarshal(e.Body, &request)
	e.mu.Lock()
	defer e.mu.Unlock()
	for table, share := range request.RequestItems {
		for _, key := range share.Keys {
			e.addAction(e.Operation, &tableRequest{TableName: table, Key: key}, 0)
		}
	}
}

// readActions fills in the call's actions. It returns a batch's requests, in the same order, and what DynamoDB would refuse.
func (e *exchange) readActions(request *tableRequest) (bulk []bulkRequest, refusal string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	add := func(name string, r *tableRequest, cost int) {
		if r != nil {
			actionRefusal := e.addAction(name, r, cost)
			refusal = cmp.Or(refusal, actionRefusal)
		}
	}
	switch e.Operation {
	case "CreateTable":
		e.keys[request.TableName], e.indexes[request.TableName] = nil, indexesOf(request.GlobalSecondaryIndexes)
		for _, element := range request.KeySchema {
			e.keys[request.TableName] = append(e.keys[request.TableName], element.AttributeName)
		}
	case "PutItem", "UpdateItem", "DeleteItem":
		add(e.Operation, request, 1)
	case "TransactWriteItems":
		for _, action := range request.TransactItems {
			add("PutItem", action.Put, 2)
			add("UpdateItem", action.Update, 2)
			add("DeleteItem", action.Delete, 2)
			add("ConditionCheckItem", action.ConditionCheck, 2)
		}
	case "BatchWriteItem":
		for table, requests := range request.RequestItems {
			for _, r := range requests {
				single := &tableRequest{TableName: table}
				if r.PutRequest != nil {
					single.Item = r.PutRequest.Item
				} else if r.DeleteRequest != nil {
					single.Key = r.DeleteRequest.Key
				}
				add(e.Operation, single, 1)
				bulk = append(bulk, r)
			}
		}
	default:
		add(e.Operation, request, 0)
	}
	if len(bulk) > maxBulkItems || len(e.Actions) > maxTransactionItems {
		return nil, "too many items in one call"
	}
	return bulk, refusal
}

func (e *exchange) addAction(name string, r *tableRequest, cost int) (refusal string) {
	action, key := Action{Name: name, Table: r.TableName, Item: r.Item, request: r}, r.Key
	if key == nil {
		key = r.Item
	} else if r.UpdateExpression != "" {
		_ = json.Unmarshal(r.ExpressionAttributeValues, &action.Item) // An update need not have values.
	}
	if names := e.keys[r.TableName]; len(names) > 0 {
		action.Partition = key[names[0]].Text()
		if len(names) > 1 {
			action.Sort = key[names[1]].Text()
		}
	}
	size := action.Item.Size()
	action.Units = cost * unitsOf(size)
	for _, earlier := range e.Actions {
		if action.Partition != "" && earlier.Table == action.Table && earlier.Partition == action.Partition && earlier.Sort == action.Sort {
			refusal = "one call names an item twice"
		}
	}
	e.Actions = append(e.Actions, action)
	switch {
	case r.Item != nil && size > dynamo.MaxItemBytes:
		return "Item size has exceeded the maximum allowed size"
	case max(len(r.UpdateExpression), len(r.ConditionExpression)) > maxExpressionBytes:
		return "Expression size has exceeded the maximum allowed size"
	}
	return refusal
}

func (e *exchange) countCall() {
	if len(e.Actions) == 0 {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	table := e.Actions[len(e.Actions)-1].Table
	usage := e.usage[table]
	usage.Calls++
	e.usage[table] = usage
}

// writeBulk leaves throttled items unprocessed, and fails only if all are.
func (e *exchange) writeBulk(w http.ResponseWriter, requests []bulkRequest) {
	e.countCall()
	admitted, unprocessed := map[string][]bulkRequest{}, map[string][]bulkRequest{}
	var applied []Action
	throttled, lastUnmet := 0, &demand{}
	for i, action := range e.Actions {
		share := unprocessed
		if !e.entryFails(i) {
			if unmet := e.charge(action); unmet != nil {
				throttled, lastUnmet = i, unmet
			} else {
				share, applied = admitted, append(applied, action)
			}
		}
		share[action.Table] = append(share[action.Table], requests[i])
	}
	switch {
	case len(unprocessed) == 0:
		e.passAndStream(w)
	case len(admitted) == 0:
		e.throttle(w, throttled, lastUnmet)
	case relay(e, w, bulkCall{admitted}, new(bulkReply)):
		e.stream(applied)
		jsonrpc.Reply(w, http.StatusOK, bulkReply{unprocessed})
	}
}
