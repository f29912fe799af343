#!/bin/sh
# What "make install" does, and so what the packages hold.
#
#   install.sh BINARY PREFIX DESTDIR
#
# BINARY may be for another architecture: bin/slurm-gcpd writes the man pages.
set -eu
umask 022

binary=$1 prefix=${2%/} destdir=$3
case $prefix in
'' | /*) ;;
*) prefix=$PWD/$prefix ;;
esac
case $prefix in
*[!A-Za-z0-9/._+@-]*)
	echo "install: a path in slurm.conf or a unit cannot be like $prefix; choose a PREFIX of letters, digits and /._+@-" >&2
	exit 1
	;;
esac
to=$destdir$prefix

# put MODE DIRECTORY FILE...
put() {
	mode=$1 dir=$to/$2
	shift 2
	mkdir -p "$dir"
	install -m "$mode" "$@" "$dir"
}

# Renamed into place, since slurmctld may call a hook at any moment.
mkdir -p "$to/bin"
install -m 0755 "$binary" "$to/bin/.slurm-gcpd.new"
mv -f "$to/bin/.slurm-gcpd.new" "$to/bin/slurm-gcpd"
for hook in resume suspend resume-fail prolog; do
	ln -sfn slurm-gcpd "$to/bin/slurm-gcpd-$hook"
done

put 0755 libexec/slurm-gcpd systemd/make-state-dir node/guard
put 0644 lib/systemd/system systemd/*.service node/slurm-gcpd-guard.service
units=$to/lib/systemd/system
sed -i "s|=/usr/|=$prefix/|" "$units/slurm-gcpd.service" "$units/slurm-gcpd-inbox.service" "$units/slurm-gcpd-guard.service"
mkdir -p "$units/slurmctld.service.wants"
ln -sfn ../slurm-gcpd-inbox.service "$units/slurmctld.service.wants/"

put 0644 share/slurm-gcpd packaging/config.toml
put 0644 share/slurm-gcpd/monitoring monitoring/alerts.yml monitoring/alerts_test.yml monitoring/dashboard.json
put 0644 share/slurm-gcpd/examples examples/*.toml examples/*.yaml
put 0755 share/slurm-gcpd/examples examples/*.sh
put 0644 share/doc/slurm-gcpd README.md
put 0644 share/doc/slurm-gcpd CHANGELOG.md
find docs -type f | while read -r file; do
	put 0644 "share/doc/slurm-gcpd/${file%/*}" "$file"
done
# What the manual links to is installed elsewhere, or not at all.
sed -i -E -e 's,\]\(((\.\./)?)(examples|monitoring)/,](\1../../slurm-gcpd/\3/,g' \
	-e 's,\]\((\.\./)?(deploy/|LICENSE),](https://github.com/slurm-gcpd/slurm-gcpd/blob/main/\2,g' \
	"$to/share/doc/slurm-gcpd/README.md" "$to"/share/doc/slurm-gcpd/docs/*.md

mkdir -p "$to/share/bash-completion/completions" "$to/share/zsh/site-functions" "$to/share/fish/vendor_completions.d"
bin/slurm-gcpd completion bash >"$to/share/bash-completion/completions/slurm-gcpd"
bin/slurm-gcpd completion zsh >"$to/share/zsh/site-functions/_slurm-gcpd"
bin/slurm-gcpd completion fish >"$to/share/fish/vendor_completions.d/slurm-gcpd.fish"
bin/slurm-gcpd man "$to/share/man" docs/configuration.md

# The program reads /etc whatever its prefix, but a private install must not write there.
config=$destdir/etc/slurm-gcpd/config.toml
if [ -z "$destdir" ] && [ "$prefix" != /usr ] && [ "$prefix" != /usr/local ]; then
	echo "Nothing was written outside $prefix. A config to start from is $prefix/share/slurm-gcpd/config.toml."
elif [ ! -e "$config" ]; then
	install -D -m 0644 packaging/config.toml "$config"
fi
