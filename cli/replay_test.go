package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/library"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

// ordersTransform is right with "ORDER#" and a factor of 1.
func ordersTransform(prefix string, factor int) sluice.Transform {
	return func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		var order struct {
			ID    string
			Cents int
		}
		if err := doc.Decode(&order); err != nil {
			return nil, err
		}
		if slices.Contains(os.Args, history.PlanCommand) {
			fmt.Print("a line with no end")
		}
		if order.ID == "wallet" {
			return []sluice.Write{sluice.Transact(func(tx *sluice.Tx) error {
				tx.Write(sluice.Put(sluice.Key{"pk": order.ID, "sk": "s"}))
				return nil
			})}, nil
		}
		return []sluice.Write{
			sluice.Put(sluice.Key{"pk": prefix + order.ID, "sk": "s"}),
			sluice.Update(sluice.Key{"pk": "total", "sk": "s"}).Add("cents", factor*order.Cents),
		}, nil
	}
}

var wrongOrders, rightOrders = ordersTransform("ORD#", 100), ordersTransform("ORDER#", 1)

func TestGoCodeIsUndoneThroughItsEarlierBuild(t *testing.T) {
	b := Live(t, Options{Code: library.Code[sluice.Transform, sluice.Option](wrongOrders, nil)})
	since := b.Put("key", "{}")[0].Position.Arrival // No worker is given this one.
	b.Process(b.Put("key", `{"id":"a","cents":1}`, Gzip(`{"id":"b","cents":2}`), `{"id":"wallet"}`, "\xff"))
	replay := func(exitCode int, arguments ...string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), "right-orders", append([]string{"replay", "--read-limit=off"}, arguments...)...)
		command.Env = append(function.Environment(b.Environment(b.Settings)), "GORACE=atexit_sleep_ms=0", "GOCOVERDIR="+t.TempDir())
		out, _ := command.CombinedOutput()
		Equal(t, fmt.Sprintf("the exit code after %s", out), command.ProcessState.ExitCode(), exitCode)
		return string(out)
	}
	old := Must(exec.LookPath("wrong-orders"))(t)
	Contains(t, replay(1, "--was", old), "both builds have the same version")
	Contains(t, replay(1, "--was", Must(exec.LookPath("sluice"))(t)), "has no Go transform", "must be your own command")

	for range 2 {
		out := replay(3, "--was", old, "--since", since.Format(time.RFC3339Nano), "--until", "0s")
		Contains(t, out, "Not exact: wallet / s", "a transaction")
		b.WantItems(`{"pk":"ORDER#a","sk":"s"}`, `{"pk":"ORDER#b","sk":"s"}`, `{"cents":3,"pk":"total","sk":"s"}`, `{"pk":"wallet","sk":"s"}`)
	}
}
