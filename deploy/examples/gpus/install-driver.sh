#!/bin/bash
# Installs Debian's NVIDIA driver, which is built for the running kernel.
set -euo pipefail
command -v nvidia-smi >/dev/null && exit
export DEBIAN_FRONTEND=noninteractive

sed -i -E 's/^Components:.*/Components: main contrib non-free non-free-firmware/' /etc/apt/sources.list.d/debian.sources
apt-get update
apt-get install --yes --no-install-recommends "linux-headers-$(uname -r)" nvidia-kernel-dkms nvidia-smi libcuda1 firmware-nvidia-gsp
modprobe nvidia
nvidia-modprobe --unified-memory --create-nvidia-device-file=0
