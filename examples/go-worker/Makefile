WORKER_ARCH ?= arm64

.PHONY: build-Worker

# The template comes with the library, so the worker always has the permissions that its version needs.
template.yaml: go.mod
	cat "$$(go list -m -f '{{.Dir}}' github.com/sluice/sluice)/template.yaml" > $@.new
	mv $@.new $@

# sam build calls this.
build-Worker:
	CGO_ENABLED=0 GOOS=linux GOARCH=$(WORKER_ARCH) go build -trimpath -tags=worker,lambda.norpc -ldflags='-s -w' -o "$(ARTIFACTS_DIR)/bootstrap" .
	if [ -d pipeline ]; then cp -RL pipeline "$(ARTIFACTS_DIR)/"; fi
