//go:build rie

package process

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

func freeAddress(t *testing.T) string {
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	Check(t, listener.Close())
	return listener.Addr().String()
}

// TestBootstrapUnderTheRuntimeEmulator runs what sam build would pack under AWS's own emulator.
func TestBootstrapUnderTheRuntimeEmulator(t *testing.T) {
	b, dir := Live(t, Options{}), t.TempDir()
	arch := strings.TrimSpace(string(Must(exec.CommandContext(t.Context(), "go", "env", "GOHOSTARCH").Output())(t)))
	Check(t, exec.CommandContext(t.Context(), "make", "-C", "../..", "build-Worker", "WORKER_ARCH="+arch, "ARTIFACTS_DIR="+dir).Run())
	locate := exec.CommandContext(t.Context(), "go", "-C", "../../tools", "tool", "-n", "aws-lambda-rie")
	rie := strings.TrimSpace(string(Must(locate.Output())(t)))

	address := freeAddress(t)
	emulator := exec.CommandContext(t.Context(), rie,
		"--runtime-interface-emulator-address", address, "--runtime-api-address", freeAddress(t), filepath.Join(dir, "bootstrap"))
	emulator.Env, emulator.Dir, emulator.Stdout, emulator.Stderr = function.Environment(b.Environment(b.Settings)), dir, b.Log, b.Log
	emulator.Cancel, emulator.WaitDelay = func() error { return emulator.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	Check(t, emulator.Start())
	t.Cleanup(func() { _ = emulator.Wait() }) // It ends by the signal.

	patient := retry.Policy{
		Attempts:   100,
		Base:       100 * time.Millisecond,
		Multiplier: 1,
		Cap:        time.Second,
		Jitter:     retry.Proportional,
		Timeout:    time.Minute,
	}
	invoke := func(event []byte) string {
		return string(Must(retry.Fetch(t.Context(), patient, func(ctx context.Context) ([]byte, error) {
			url := "http://" + address + "/2015-03-31/functions/function/invocations"
			request := Must(http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(event)))(t)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return nil, err
			}
			defer response.Body.Close()
			return io.ReadAll(response.Body)
		}))(t))
	}
	Equal(t, "the response", invoke(Must(record.EncodeEvent(b.Records(`{"pk":"a","sk":"s"}`, "{")))(t)), `{"batchItemFailures":[]}`)
	Contains(t, invoke([]byte(`{"deliveryStreamArn":"arn"}`)), "errorMessage", "Firehose")
	b.WantItems(`{"pk":"a","sk":"s"}`)
	b.WantLetters("bad JSON")
	Contains(t, b.Log.String(), `"Written":1`, `"msg":"dead letter"`)
}
