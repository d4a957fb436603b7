#!/usr/bin/env bash
# Runs the integration suite on moto. PYTHON names an interpreter that has moto, flask and flask-cors.
set -euo pipefail

source "$(dirname "$0")/isolate.sh"
"$PYTHON" -c 'import moto.server' || { echo "Install moto: see CONTRIBUTING.md" >&2; exit 1; }
port=$("$PYTHON" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
"$PYTHON" -m moto.server -H 127.0.0.1 -p "$port" >/dev/null 2>&1 &
trap 'kill $!' EXIT
for _ in $(seq 120); do
  (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null && break
  sleep 0.5
done
SLUICE_TEST_ENDPOINT="http://127.0.0.1:$port" go test -count=1 ./test/integration
