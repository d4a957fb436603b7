package doctor

import (
	"archive/zip"
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
)

// maxZipBytes is Lambda's limit for a function's files.
const maxZipBytes = 250 << 20

const rebuild = "build again with sam build, or make worker.zip for Terraform, and deploy"

var machines = map[types.Architecture]elf.Machine{types.ArchitectureArm64: elf.EM_AARCH64, types.ArchitectureX8664: elf.EM_X86_64}

// judgeCode checks that Lambda can start the zip's bootstrap. It keeps the zip in w for the check of the pipeline.
func (e *examination) judgeCode(ctx context.Context, w *worker) Finding {
	if w.isLocal() {
		return notOnLocal("zip: its worker runs inside the command")
	}
	var err error
	w.code, err = e.download(ctx, w)
	if err != nil {
		return unchecked("the function's zip could not be read: %v", err)
	}
	info, err := fs.Stat(w.code, "bootstrap")
	if err != nil || info.IsDir() {
		return judgeMissingBootstrap(w)
	}
	program, err := readBootstrap(w.code)
	switch {
	case err != nil:
		return unchecked("the zip's bootstrap could not be read: %v", err)
	case info.Mode()&fs.ModeSymlink != 0, bytes.HasPrefix(program, []byte("#!")):
		return unchecked("the zip's bootstrap is a script or a link, and doctor cannot tell what it starts").fix("run sluice doctor --probe")
	}
	executable, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return fault("the zip's bootstrap is not a Linux program, so the worker cannot start").fix(rebuild)
	}
	architecture, goarch := types.ArchitectureX8664, "amd64" // This is Lambda's default.
	if slices.Contains(w.Architectures, types.ArchitectureArm64) {
		architecture, goarch = types.ArchitectureArm64, "arm64"
	}
	switch {
	case executable.Machine != machines[architecture]:
		return fault("the function runs on %s, but its bootstrap was built for %s, so the worker cannot start",
			architecture, strings.ToLower(strings.TrimPrefix(executable.Machine.String(), "EM_"))).
			fix("with WORKER_ARCH=%s in the environment, %s", goarch, rebuild)
	case info.Mode()&0o111 == 0:
		return warning("the zip does not say that bootstrap is executable, so Lambda may refuse to start it").
			fix("make the zip on Linux or macOS, after chmod 755 bootstrap, and deploy")
	}
	return ok("the zip's bootstrap is a Linux program for %s, as the function is", architecture)
}

func judgeMissingBootstrap(w *worker) Finding {
	if len(w.Layers) > 0 {
		return unchecked("the zip has no bootstrap, and doctor does not read the function's layers").fix("run sluice doctor --probe")
	}
	for _, file := range w.code.File {
		if path.Base(file.Name) == "bootstrap" && !file.FileInfo().IsDir() {
			return fault("the zip has %s, but Lambda looks for bootstrap at the top, so the worker cannot start", file.Name).fix(rebuild)
		}
	}
	return fault("the zip has no bootstrap, so the worker cannot start. A deploy without sam build uploads only the sources").fix(rebuild)
}

func readBootstrap(code *zip.Reader) ([]byte, error) {
	file, err := code.Open("bootstrap")
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxZipBytes))
}

func (e *examination) download(ctx context.Context, w *worker) (*zip.Reader, error) {
	const patience = 2 * time.Minute
	if w.codeURL == "" {
		return nil, errors.New("there is none, as for a container image")
	}
	// An emulator may name a host of AWS's, which a trial must not reach.
	endpoint := lambda.NewFromConfig(e.AWS).Options().BaseEndpoint
	if endpoint != nil && !strings.HasPrefix(w.codeURL, strings.TrimSuffix(*endpoint, "/")+"/") {
		return nil, fmt.Errorf("it lies outside the endpoint %s", *endpoint)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.codeURL, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	response, err := e.AWS.HTTPClient.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	packed, err := io.ReadAll(io.LimitReader(response.Body, maxZipBytes))
	if err != nil {
		return nil, err
	}
	return zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
}

// withoutURL keeps a signed link out of the report.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
