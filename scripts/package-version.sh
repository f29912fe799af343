#!/bin/sh
# Turns what "git describe" says into a version that dpkg and rpm sort alike.
#
#   v1.2.3             1.2.3
#   v1.2.3-rc.1        1.2.3~rc.1
#   v1.2.3-4-gabc1234  1.2.3+git4.abc1234
#   abc1234            0.0.0+gitCOMMITS.abc1234
set -eu

described=${1:?usage: package-version.sh DESCRIPTION}
case $described in
*[!A-Za-z0-9.+~_-]*)
	echo "package-version: $described cannot be a version; tag a release as v1.2.3, or set VERSION" >&2
	exit 1
	;;
v[0-9]* | [0-9]*.*) version=${described#v} ;;
*) version=0.0.0+git$(git rev-list --count HEAD 2>/dev/null || echo 0).$described ;;
esac
echo "$version" | sed -E 's/-dirty$/.dirty/; s/-([0-9]+)-g([0-9a-f]+)/+git\1.\2/; s/^([0-9.]+)-/\1~/; s/[-_]/./g'
