// Command go-worker stores orders, and keeps each day's totals. Built with the tag worker it is the Lambda
// function, and otherwise the sluice command with the same transform.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice"
)

// Change this name whenever the same event would give different items. Redriving older dead letters then needs --force.
var version = sluice.WithVersion("orders-1")

type event struct {
	Type    string      `json:"type" dynamodbav:"status"`
	Order   string      `json:"order" dynamodbav:"-"`
	At      time.Time   `json:"at" dynamodbav:"updatedAt"`
	Total   json.Number `json:"total" dynamodbav:"total,omitempty"`
	Country string      `json:"country" dynamodbav:"country,omitempty"`
	Carrier string      `json:"carrier" dynamodbav:"carrier,omitempty"`
}

func transform(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var e event
	if err := doc.Decode(&e); err != nil {
		return nil, err
	}
	if e.Type == "heartbeat" {
		return nil, nil
	}
	if e.Order == "" || e.At.IsZero() {
		return nil, errors.New("the event names no order, or no time")
	}
	pk := "ORDER#" + e.Order
	switch e.Type {
	case "placed":
		if e.Total == "" || e.Country == "" {
			return nil, errors.New("the order has no total, or no country")
		}
		day := sluice.Key{"pk": "DAY#" + e.At.UTC().Format(time.DateOnly), "sk": "TOTAL"}
		return []sluice.Write{
			sluice.Put(e).Set("pk", pk).Set("sk", "ORDER"),
			sluice.Update(day).Add("orders", 1).Add("revenue", e.Total).Max("largest", e.Total).Union("countries", e.Country),
		}, nil
	case "shipped":
		// IfExists skips a shipment whose order is not in the table. Add ElseFail to get a dead letter instead.
		return []sluice.Write{sluice.Merge(e).Set("pk", pk).Set("sk", "ORDER").IfExists()}, nil
	case "erased":
		return []sluice.Write{sluice.Delete(sluice.Key{"pk": pk, "sk": "ORDER"})}, nil
	default:
		return nil, fmt.Errorf("the event's type %q is not known", e.Type)
	}
}
