#!/bin/sh
# Installs what the tests of the metrics and the page need, if it is missing and we may.
# Otherwise it prints how, and succeeds: those tests then skip.
set -eu

packages=
command -v prometheus >/dev/null && command -v promtool >/dev/null || packages=prometheus
command -v chromium >/dev/null || packages="$packages chromium fonts-dejavu-core"
# shellcheck disable=SC2086 # a list of words
"$(dirname "$0")/apt-install.sh" $packages || echo "The tests with Prometheus or Chromium will skip." >&2
