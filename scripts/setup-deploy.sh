#!/bin/bash
# Installs OpenTofu, Google's provider, tflint and shellcheck in the user's cache, once, and prints that directory.
set -euo pipefail

wanted=(opentofu=1.11.5 terraform-provider-google=7.33.0 tflint=0.62.1 shellcheck=0.11.0)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/slurm-gcpd/tools/deploy

if [ "$(cat "$tools/.complete" 2>/dev/null)" != "${wanted[*]}" ]; then
	command -v micromamba >/dev/null || { echo "This takes its tools from conda-forge. Install micromamba, and try again." >&2 && exit 1; }
	rm -rf "$tools"
	micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge "${wanted[@]}" >&2
	# With this, OpenTofu asks no registry.
	printf 'provider_installation {\n  dev_overrides { "hashicorp/google" = "%s" }\n}\n' "$tools"/plugins/*/hashicorp/google/*/linux_* >"$tools/tofurc"
	echo "${wanted[*]}" >"$tools/.complete"
fi
echo "$tools"
