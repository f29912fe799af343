#!/usr/bin/env bash
# Shows that the simulation can fail: removes each safeguard in turn, in an
# overlay that leaves the sources alone, and expects the random runs to notice.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
missed=0

# sabotage NAME FILE SED-SCRIPT
sabotage() {
	sed -E "$3" "$2" >"$work/changed.go"
	if cmp -s "$2" "$work/changed.go"; then
		echo "$1: $2 no longer has the line to change; mend $0" >&2
		exit 1
	fi
	printf '{"Replace": {"%s": "%s"}}' "$PWD/$2" "$work/changed.go" >"$work/overlay.json"
	go test -overlay "$work/overlay.json" -c -o "$work/test" ./test/simulation
	"$work/test" -test.run TestInvariants -test.failfast -seeds "${SEEDS:-200}" >"$work/log" 2>&1 || true
	if finding=$(grep -m1 -oE 'invariant [0-9]: .*' "$work/log"); then
		echo "$1: caught by seed $(grep -m1 -oP 'FAIL: TestInvariants/\K[0-9]+' "$work/log"), $finding"
	else
		echo "$1: NOT CAUGHT"
		missed=1
	fi
}

sabotage "requestId reuse" internal/gce/create.go \
	's/RequestId: &cr\.RequestID/RequestId: new(uuid.NewString())/; s|^\t"google.golang.org/protobuf/proto"|&\n\t"github.com/google/uuid"|'
sabotage "ownership check" internal/instance/marks.go 's/^\t\tOurs: +/&role != loginRole || /'
sabotage "stale-read guard" internal/daemon/node.go 's/return n\.touched < epoch/return epoch > 0/'
exit $missed
