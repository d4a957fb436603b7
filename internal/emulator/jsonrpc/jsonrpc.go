// Package jsonrpc serves AWS's JSON protocol, in which a header names the operation.
package jsonrpc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Service is a handler for its operations, by name.
type Service map[string]http.HandlerFunc

func (s Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, name, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	if operation, known := s[name]; known {
		operation(w, r)
	} else {
		Reply(w, http.StatusBadRequest, Errorf("UnknownOperationException", "Sluice's local AWS has no operation %s", name))
	}
}

// Error is a refusal in its wire format. An error that embeds it is sent with its other fields too.
type Error struct {
	Code    string `json:"__type"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Errorf returns a refusal.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// None is an empty request or reply.
type None struct{}

// Headed is a reply or an error that also has headers.
type Headed interface{ SetHeaders(http.Header) }

// Operation makes a handler of a function, whose errors must be or embed an Error.
func Operation[Request, Response any](serve func(context.Context, *Request) (Response, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.UnmarshalRead(r.Body, &request); err != nil {
			Reply(w, http.StatusBadRequest, Errorf("SerializationException", "%v", err))
			return
		}
		response, err := serve(r.Context(), &request)
		if headed, ok := any(response).(Headed); ok {
			headed.SetHeaders(w.Header())
		}
		switch {
		case err == nil:
			Reply(w, http.StatusOK, response)
		case !errors.Is(err, r.Context().Err()):
			Reply(w, http.StatusBadRequest, err)
		}
	}
}

// Reply writes an answer.
func Reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body, jsontext.AllowInvalidUTF8(true)) // It fails only if the caller has gone.
}
