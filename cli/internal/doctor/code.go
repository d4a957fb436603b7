package doctor

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
)

// unpackCode downloads the function's zip, and unpacks it into dir.
func (e *examination) unpackCode(ctx context.Context, w *worker, dir string) error {
	const maxZipBytes, patience = 250 << 20, 2 * time.Minute
	if w.codeURL == "" {
		return errors.New("it is not a zip")
	}
	// An emulator may name a host of AWS's, which a trial must not reach.
	endpoint := lambda.NewFromConfig(e.AWS).Options().BaseEndpoint
	if endpoint != nil && !strings.HasPrefix(w.codeURL, strings.TrimSuffix(*endpoint, "/")+"/") {
		return fmt.Errorf("it lies outside the endpoint %s", *endpoint)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.codeURL, nil)
	if err != nil {
		return withoutURL(err)
	}
	response, err := e.AWS.HTTPClient.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	packed, err := io.ReadAll(io.LimitReader(response.Body, maxZipBytes))
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, archive)
}

// withoutURL keeps a signed link out of the report.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
