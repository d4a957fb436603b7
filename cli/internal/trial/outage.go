package trial

import (
	"context"
	"os"
	"slices"

	"github.com/sluice/sluice/internal/emulator/front"
)

// outageWhileExists fails each write to the user's tables while a file exists, so that touch and rm begin and end an outage.
// Reads and the status table go on working, because the user needs them to look at the outage.
func outageWhileExists(file, statusTable string) func(context.Context, front.Call) front.Fault {
	writesUsersTable := func(action front.Action) bool { return action.Units > 0 && action.Table != statusTable }
	return func(_ context.Context, call front.Call) front.Fault {
		if !slices.ContainsFunc(call.Actions, writesUsersTable) {
			return front.Fault{}
		}
		if _, err := os.Stat(file); err != nil {
			return front.Fault{}
		}
		return front.Fault{Code: front.ServerError, Message: "sluice local fails every write while the file " + file + " exists"}
	}
}
