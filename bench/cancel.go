package main

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

// cancellation is DynamoDB's answer to a transaction that has met another. It has no reasons unless its call has conflicted.
type cancellation struct {
	Type                string `json:"__type"`
	Message             string `json:"message"`
	CancellationReasons []cancellationReason
}

type cancellationReason struct{ Code string }

type cancellationKey struct{}

// cancellable gives a request a place for its cancellation. The front's script fills it in, as only that knows the call's actions.
func cancellable(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), cancellationKey{}, new(cancellation)))
}

// cancel has the transaction of a cancellable request answered with a conflict on some of its actions.
func cancel(ctx context.Context, actions int, conflicting []int) {
	c := ctx.Value(cancellationKey{}).(*cancellation)
	c.Type, c.Message = "TransactionCanceledException", "Transaction cancelled, please refer cancellation reasons for specific reasons"
	for range actions {
		c.CancellationReasons = append(c.CancellationReasons, cancellationReason{"None"})
	}
	for _, action := range conflicting {
		c.CancellationReasons[action].Code = "TransactionConflict"
	}
}

// cancelling answers cancelled transactions in place of the emulator. It stands behind the front, which therefore charges for them.
func cancelling(emulator http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c, ok := r.Context().Value(cancellationKey{}).(*cancellation); ok && c.CancellationReasons != nil {
			jsonrpc.Reply(w, http.StatusBadRequest, c)
		} else {
			emulator.ServeHTTP(w, r)
		}
	})
}
