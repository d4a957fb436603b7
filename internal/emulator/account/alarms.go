package account

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/aws/smithy-go/encoding/cbor"
)

// describeAlarms gives one metric alarm a page. The composite alarms come last, and only if they are asked for.
func (a *Account) describeAlarms(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A body that is cut short does not decode.
	decoded, err := cbor.Decode(body)
	request, isMap := decoded.(cbor.Map)
	if err != nil || !isMap {
		Refuse(w, r, http.StatusBadRequest, "SerializationException")
		return
	}
	token, _ := request["NextToken"].(cbor.String)
	kinds, _ := request["AlarmTypes"].(cbor.List)
	page := cbor.Map{}
	switch at, _ := strconv.Atoi(string(token)); {
	case at < len(a.Alarms):
		page["MetricAlarms"], page["NextToken"] = toCBOR(a.Alarms[at:at+1]), cbor.String(strconv.Itoa(at+1))
	case slices.Contains(kinds, cbor.Value(cbor.String("CompositeAlarm"))):
		page["CompositeAlarms"] = toCBOR(a.Composites)
	}
	replyCBOR(w, http.StatusOK, page)
}

func replyCBOR(w http.ResponseWriter, status int, body cbor.Map) {
	w.Header().Set("Smithy-Protocol", "rpc-v2-cbor")
	w.Header().Set("Content-Type", "application/cbor")
	w.WriteHeader(status)
	_, _ = w.Write(cbor.Encode(body))
}

// toCBOR goes through JSON, because the SDK's fields have the names that they have on the wire. It leaves numbers out.
func toCBOR[Alarm any](alarms []Alarm) cbor.Value {
	var values []any
	text, _ := json.Marshal(alarms) // The SDK's types are plain data.
	_ = json.Unmarshal(text, &values)
	return fromJSON(values)
}

func fromJSON(value any) cbor.Value {
	switch value := value.(type) {
	case string:
		return cbor.String(value)
	case bool:
		return cbor.Bool(value)
	case []any:
		list := cbor.List{}
		for _, element := range value {
			list = append(list, fromJSON(element))
		}
		return list
	case map[string]any:
		members := cbor.Map{}
		for name, member := range value {
			if converted := fromJSON(member); converted != nil {
				members[name] = converted
			}
		}
		return members
	default:
		return nil
	}
}
