package stream

import "github.com/sluice/sluice/internal/emulator/jsonrpc"

// malformed refuses a member that is outside the bounds of the API's model.
func malformed(format string, args ...any) error {
	return jsonrpc.Errorf("ValidationException", format, args...)
}

// invalid refuses a member that does not suit the stream, or the rest of the request.
func invalid(format string, args ...any) error {
	return jsonrpc.Errorf("InvalidArgumentException", format, args...)
}

func notFound(format string, args ...any) error {
	return jsonrpc.Errorf("ResourceNotFoundException", format, args...)
}
