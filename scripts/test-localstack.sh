#!/usr/bin/env bash
# Runs the integration suite on LocalStack, then deploys the template there and sends a job through
# the real event source mapping. Needs Docker and the SAM CLI.
set -euo pipefail

source "$(dirname "$0")/isolate.sh"
export AWS_ENDPOINT_URL=http://127.0.0.1:4566 SAM_CLI_TELEMETRY=0

docker compose up --detach --wait
trap 'docker compose down' EXIT
SLUICE_TEST_ENDPOINT=$AWS_ENDPOINT_URL go test -count=1 ./test/integration

arch=$(go env GOHOSTARCH)
WORKER_ARCH=$arch sam build
sam deploy --stack-name sluice --resolve-s3 --capabilities CAPABILITY_IAM --no-confirm-changeset \
  --parameter-overrides "Architecture=${arch/amd64/x86_64}" ShardCount=2
go run ./cmd/sluice send examples/orders.jsonl --job orders --stack sluice
# The example holds bad records, so the wait ends with "completed with failures".
go run ./cmd/sluice status orders --wait --timeout 5m --stack sluice || true
go run ./cmd/sluice status orders --stack sluice | grep '511 of 511 processed, 503 succeeded, 8 failed'
