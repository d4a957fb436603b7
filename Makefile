WORKER_ARCH ?= arm64
# A Python that has moto.
PYTHON ?= python3
# On Linux the race detector needs a C compiler, and Go turns cgo off where it finds none.
RACE = $(if $(filter 1 darwin,$(shell go env CGO_ENABLED GOOS)),-race,$(warning no C compiler: testing without the race detector))

.PHONY: test test-race test-moto test-terraform test-cdk test-localstack test-aws test-runtime soak mutate fuzz bench lint dist build-Worker

# The race detector is ten times slower, so it gets the tests in which most goes on at once.
test:
	go test -timeout=30m ./...
	go test ./test/exhaustive -timeout=1h -full
	go test ./test/simulation -count=1 -seed=25 -seeds=76
	go test $(RACE) -timeout=30m ./internal/consumer ./test/simulation -run='(Promises|Transactions)/seed=.$$|Concurrent|HundredShards|ParkedDocuments'

test-race:
	go test -race -timeout=2h ./...

test-moto:
	PYTHON=$(PYTHON) scripts/with-moto.sh go test -count=1 ./test/integration

test-terraform:
	PYTHON=$(PYTHON) scripts/test-terraform.sh

test-cdk:
	go test -tags=cdk -count=1 -timeout=20m -run=CDK ./test/deployed

test-localstack:
	scripts/test-localstack.sh

test-aws:
	scripts/test-aws.sh "$(ACCOUNT)"

test-runtime:
	go test -tags=rie -count=1 -run=RuntimeEmulator ./test/process

# The emulator keeps some memory for each seed, so one process would outgrow a machine.
soak:
	failed=0; for seed in $$(seq 1 500 10000); do go test ./test/simulation -count=1 -timeout=1h -seed=$$seed -seeds=500 || failed=1; done; exit $$failed

# For example: make mutate MUTATE='-seed=2 -count=20', or MUTATE=-only=123456 to repeat one break.
mutate:
	go -C tools test ./mutate
	go -C tools run ./mutate $(MUTATE) ..

fuzz:
	scripts/fuzz.sh

bench:
	go run ./bench -page docs/performance.md

lint:
	golangci-lint run ./...
	cd tools && golangci-lint run --config ../.golangci.yml ./...
	go -C tools test ./initclause
	go -C tools run ./initclause ..
	go vet ./...
	go -C tools vet ./...

# sam build calls this.
build-Worker:
	GOOS=linux GOARCH=$(WORKER_ARCH) CGO_ENABLED=0 go build -trimpath -tags=lambda.norpc -ldflags='-s -w' -o "$(ARTIFACTS_DIR)/bootstrap" ./cmd/worker
	if [ -d pipeline ]; then cp -RL pipeline "$(ARTIFACTS_DIR)/"; fi

dist:
	goreleaser release --snapshot --clean
