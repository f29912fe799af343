#!/bin/bash
# Checks the OpenTofu module and the node's scripts. Only the first install uses the network.
#
#   test-deploy.sh [GO-TEST-FLAG...]    with flags, it runs only those tests
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$(scripts/setup-deploy.sh)
TF_DATA_DIR=$(mktemp -d)
trap 'rm -rf "$TF_DATA_DIR"' EXIT
export PATH=$tools/bin:$PATH TF_CLI_CONFIG_FILE=$tools/tofurc TF_DATA_DIR TF_CLI_ARGS=-no-color CHECKPOINT_DISABLE=1 TFLINT_DISABLE_VERSION_CHECK=1

if [ $# = 0 ]; then
	set -x
	tofu -chdir=deploy fmt -check -diff -recursive
	for dir in deploy/examples/* deploy; do
		tofu -chdir="$dir" get >/dev/null
		tofu -chdir="$dir" validate -compact-warnings
	done
	tflint --chdir=deploy --recursive
	tofu -chdir=deploy test
	shellcheck --external-sources node/{join,guard,health-check,preemption-watch,*.sh} examples/*.sh deploy/scripts/* deploy/examples/*/*.sh test/deploy/*.sh scripts/*-{deploy,startup}.sh
fi
go test -C test/deploy -tags deploy -timeout 0 "$@"
