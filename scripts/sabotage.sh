#!/usr/bin/env bash
# Shows that the simulation can fail: removes each safeguard in turn, in an
# overlay that leaves the sources alone, and expects the judge to notice.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
missed=0

# sabotage NAME INVARIANTS FILE SED-SCRIPT [TESTS]
sabotage() {
	sed -E "$4" "$3" >"$work/changed.go"
	if cmp -s "$3" "$work/changed.go"; then
		echo "$1: $3 no longer has the line to change; mend $0" >&2
		exit 1
	fi
	printf '{"Replace": {"%s": "%s"}}' "$PWD/$3" "$work/changed.go" >"$work/overlay.json"
	go test -overlay "$work/overlay.json" -c -o "$work/test" ./test/simulation
	"$work/test" -test.run "${5:-TestInvariants}" -seeds "${SEEDS:-200}" >"$work/log" 2>&1 || true
	if finding=$(grep -m1 -oP "\.go:[0-9]+: \Kinvariant [$2]: .*" "$work/log"); then
		echo "$1: caught in $(grep -cP -- "--- FAIL: (TestInvariants/|(?!TestInvariants))" "$work/log") runs, as in $finding"
	else
		echo "$1: NOT CAUGHT"
		missed=1
	fi
}

sabotage "requestId reuse" 2 internal/gce/create.go \
	's/RequestId: &cr\.RequestID/RequestId: new(uuid.NewString())/; s|^\t"google.golang.org/protobuf/proto"|&\n\t"github.com/google/uuid"|'
sabotage "search before a create" 2 internal/rules/resume.go 's/if !n\.Evidence\(\)\.MayHaveVM && \(len/if (len/'
sabotage "ownership check" 4 internal/ownership/judge.go 's/case id != "" \&\& id == reg\.identity, vouched\(\):/case vouched(), true:/'
# Most of these runs buy VMs until the judge's time is up, so fewer are tried.
SEEDS=${SEEDS:-30} sabotage "stale-read guard (a list's word for an absence)" 4 internal/gce/find.go \
	's/<= maxBlindReads/< 0/; s/range s\.Known/&[:0]/; s/== "insert" \&\& op\.GetHttp/== "" \&\& op.GetHttp/'
sabotage "stale-read guard (reads older than a node's last change)" 1-5 internal/fleet/evidence.go 's/return n\.evidence\.changed < read/return read > 0/' TestLateAnswer
exit $missed
