package cli

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/sluice/sluice/cli/internal/input"
)

type yesFlag struct {
	Yes bool `short:"y" help:"Do not ask."`
}

// confirm asks a question on stderr. Unless the answer is yes, it fails with an error that starts with notDone.
func (f yesFlag) confirm(ctx context.Context, question, notDone string) error {
	if f.Yes {
		return nil
	}
	stderr().Line("%s [y/N]", question)
	answer, _ := bufio.NewReader(input.Interruptible(ctx, os.Stdin)).ReadString('\n') // If the read fails, the empty answer means no.
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New(notDone + ": answer y, or give --yes")
	}
	return nil
}
