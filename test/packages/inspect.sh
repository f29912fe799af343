#!/bin/bash
# Inspects the packages in dist/ without installing them, and tries the other two
# ways to install. It needs no root, once its tools are there.
cd "$(dirname "$0")/../.." || exit
. test/packages/lib.sh
scripts/apt-install.sh lintian rpm rpmlint systemd man-db binutils shellcheck

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
debs=(dist/*.deb) rpms=(dist/*.rpm)
deb=${debs[0]} rpm=${rpms[0]}

contents() {
	local file
	dpkg-deb --extract "$deb" "$work/deb"
	rpm --query --list --package "$rpm" >"$work/rpm-files"
	for file in /usr/bin/slurm-gcpd{,-resume,-suspend,-resume-fail,-prolog} /etc/slurm-gcpd/config.toml \
		/usr/lib/systemd/system/{slurm-gcpd{,-guard},{,slurmctld.service.wants/}slurm-gcpd-inbox}.service /usr/libexec/slurm-gcpd/guard \
		/usr/share/man/man1/slurm-gcpd{,-check,-resume,-suspend,-resume-fail}.1.gz /usr/share/man/man5/slurm-gcpd-config.5.gz \
		/usr/share/bash-completion/completions/slurm-gcpd /usr/share/fish/vendor_completions.d/slurm-gcpd.fish \
		/usr/share/slurm-gcpd/{monitoring/{alerts.yml,alerts_test.yml,dashboard.json},examples/{iam-role.yaml,startup-script.sh}} \
		/usr/share/doc/slurm-gcpd/docs/getting-started.md; do
		[ -e "$work/deb$file" ] || fail "the .deb lacks $file"
		grep -Fxq "$file" "$work/rpm-files" || fail "the .rpm lacks $file"
	done
	pass "both packages have every file"
	while IFS=: read -r page link; do
		[ -e "${page%/*}/${link#](}" ] || fail "the installed ${page##*/} has a dead link to ${link#](}"
	done < <(grep -roP --include='*.md' '\]\([^):#]+(?=[)#])' "$work/deb/usr/share/doc/slurm-gcpd")
	pass "the installed manual's links lead somewhere"

	check "the checksums hold" env -C dist sha256sum --check --strict SHA256SUMS
	check "the binary is static" says 'no dynamic section' env LC_ALL=C readelf --dynamic "$work/deb/usr/bin/slurm-gcpd"
	check "the config is a conffile" says '^/etc/slurm-gcpd/config.toml$' dpkg-deb --info "$deb" conffiles
	check "the config is noreplace" says '^cn /etc/slurm-gcpd/config.toml$' rpm -qp --qf '[%{FILEFLAGS:fflags} %{FILENAMES}\n]' "$rpm"
	check "the .deb needs no Slurm" not says 'slurm|munge' dpkg-deb --field "$deb" Depends Pre-Depends Recommends
	check "the .rpm needs no Slurm" not says '^(slurm|munge)' rpm --query --requires --recommends --package "$rpm"
	check "the man page renders" says 'smoke' man --local-file "$work/deb/usr/share/man/man1/slurm-gcpd-check.1.gz"
	check "the config is valid" bin/slurm-gcpd check --offline --config packaging/config.toml
	sed -E 's/^# ([a-z_]+ += )/\1/' packaging/config.toml >"$work/uncommented.toml"
	check "so are its comments" bin/slurm-gcpd check --offline --config "$work/uncommented.toml"
	check "the unit's exposure is 2.0 or less" systemd-analyze security --offline=true --threshold=20 "$work/deb/usr/lib/systemd/system/slurm-gcpd.service"
}

linters() {
	check "lintian finds no error" lintian --fail-on error --tag-display-limit 0 "${debs[@]}"
	check "rpmlint finds no error" says ' 0 errors' rpmlint --config packaging/rpmlint.toml "${rpms[@]}"
	check "shellcheck finds nothing" shellcheck --external-sources packaging/scripts/* systemd/make-state-dir examples/*.sh scripts/package*.sh test/packages/*.sh
}

versions() {
	local described version older=0
	for described in abc1234 v0.1.0-rc.1 v0.1.0-rc.1-2-gabc1234 v0.1.0 v0.1.0-9-gfff1234 v0.1.0-10-gabc1234 v0.1.0-10-gabc1234-dirty v0.1.1; do
		version=$(scripts/package-version.sh $described)
		dpkg --compare-versions "$older" lt "$version" || fail "dpkg does not put $version after $older"
		[ "$(rpm --eval "%{lua:print(rpm.vercmp('$older', '$version'))}")" = -1 ] || fail "rpm does not put $version after $older"
		older=$version
	done
	pass "versions sort as commits do"
}

other_tags() {
	local repo=$work/tagged
	git init --quiet "$repo"
	git -C "$repo" -c user.name=test -c user.email=test@example.org -c commit.gpgSign=false commit --quiet --allow-empty --message=test
	git -C "$repo" update-ref refs/tags/site/deployed HEAD
	check "only a release's tag gives the version" says 'stamped=[0-9a-f]{7}' env -u VERSION -u MAKEFLAGS make -n -C "$repo" -f "$PWD/Makefile" build
}

startup_script() {
	local stubs='apt-get() { ((++calls > failures)); }; sleep() { ((SECONDS += 5)); }'
	check "the startup script outlasts apt's lock" env failures=3 bash -ec "$stubs; . node/google.sh; apt_get update"
	check "and gives up in the end" not env failures=1000 bash -ec "$stubs; . node/google.sh; apt_get update"
}

make_install() {
	local root="$work/a root"
	make -s install DESTDIR="$root" PREFIX=/opt/gcpd
	check "make install links the hooks" test "$root/opt/gcpd/bin/slurm-gcpd-resume" -ef "$root/opt/gcpd/bin/slurm-gcpd"
	check "it keeps to PREFIX and /etc" test "$(cd "$root" && echo */*)" = "etc/slurm-gcpd opt/gcpd"
	check "its units follow PREFIX" not grep -r '=/usr/' "$root/opt/gcpd/lib/systemd"
	echo '# mine' >"$root/etc/slurm-gcpd/config.toml"
	make -s install DESTDIR="$root" PREFIX=/opt/gcpd
	check "it keeps a config" grep -q mine "$root/etc/slurm-gcpd/config.toml"
}

# The module's URL leads to a copy of this repository, and git may open nothing else.
go_install() {
	local module commit
	if ! commit=$(git rev-parse HEAD 2>/dev/null); then
		echo "skipped: go install, which needs a git repository"
		return
	fi
	module=$(go list -m)
	git init --quiet --bare --initial-branch=main "$work/origin"
	git -C "$work/origin" fetch --quiet --update-shallow "$PWD" HEAD:refs/heads/main
	check "go install works from a git URL" env -C "$work" CGO_ENABLED=0 GOBIN="$work/gobin" GOPRIVATE="$module" GIT_ALLOW_PROTOCOL=file \
		GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/origin.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
		go install "$module/cmd/slurm-gcpd@$commit"
	check "that binary knows its version" says '^slurm-gcpd v[0-9]' "$work/gobin/slurm-gcpd" version
}

contents
linters
versions
other_tags
startup_script
make_install
go_install
summary packages
