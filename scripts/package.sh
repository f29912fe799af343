#!/bin/bash
# Makes a .deb and an .rpm of a built binary, and the directory's SHA256SUMS.
#
#   package.sh NFPM BINARY ARCH VERSION OUT-DIR
#
# Run it through "make package". One commit and binary always give the same bytes.
set -euo pipefail
umask 022

[ $# -eq 5 ] || { echo "usage: package.sh NFPM BINARY ARCH VERSION OUT-DIR" >&2 && exit 2; }
repo=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$5"
nfpm=$(realpath "$1") binary=$(realpath "$2") out=$(realpath "$5")
cd "$repo"
PACKAGE_ARCH=$3
PACKAGE_VERSION=$(scripts/package-version.sh "$4")
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
# A commit may come from a clock that is ahead, and rpmlint refuses a date in the future.
[ "$SOURCE_DATE_EPOCH" -le "$(date +%s)" ] || SOURCE_DATE_EPOCH=$(date +%s)
export PACKAGE_ARCH PACKAGE_VERSION SOURCE_DATE_EPOCH

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
make -s install DESTDIR="$stage/root" PREFIX=/usr BINARY="$binary"
cp -r packaging LICENSE "$stage"
cd "$stage"
chmod -R u=rwX,go=rX packaging LICENSE
gzip -9n root/usr/share/man/man?/*
find root/usr/share/doc/slurm-gcpd root/usr/share/man/man? -mindepth 1 \
	-type d -printf '  - { dst: "/%p", type: dir, packager: rpm }\n' -o -printf '  - { src: "%p", dst: "/%p", type: doc, packager: rpm }\n' |
	sed 's|dst: "/root|dst: "|' | sort >>packaging/nfpm.yaml
cat >changelog.yaml <<END
- semver: "$PACKAGE_VERSION-1"
  date: $(date -u -d "@$SOURCE_DATE_EPOCH" +%Y-%m-%dT%H:%M:%SZ)
  packager: $(sed -n 's/^maintainer: //p' packaging/nfpm.yaml)
  deb: { urgency: medium, distributions: [stable] }
  changes:
    - note: The changes are in the git history.
END
find . -exec touch --no-dereference --date="@$SOURCE_DATE_EPOCH" {} +
for format in deb rpm; do
	"$nfpm" package --config packaging/nfpm.yaml --packager $format --target "$out/"
done
cd "$out"
sha256sum -- *.deb *.rpm >SHA256SUMS
