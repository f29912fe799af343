# shellcheck shell=bash
# What the package tests share. The first check that fails ends a script.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
passed=0

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

pass() {
	passed=$((passed + 1))
	echo "ok: $1"
}

# check WHAT COMMAND... wants the command to succeed, and shows its output if not.
check() {
	local what=$1 output
	shift
	output=$("$@" 2>&1) || fail "$what"$'\n'"$output"
	pass "$what"
}

# eventually WHAT COMMAND... tries for ten minutes, since an emulator is slow.
eventually() {
	local what=$1 output end=$((SECONDS + 600))
	shift
	until output=$("$@" 2>&1); do
		[ $SECONDS -lt $end ] || fail "$what"$'\n'"$output"
		sleep 1
	done
	pass "$what"
}

not() { ! "$@"; }

# says PATTERN COMMAND... wants a line of output to match, whatever the exit status.
says() {
	local pattern=$1 output
	shift
	output=$("$@" 2>&1) || true
	echo "$output"
	grep -Eq -- "$pattern" <<<"$output"
}

summary() { echo "$1: $passed passed, 0 failed"; }
