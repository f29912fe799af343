#!/bin/bash
# Prints examples/startup-script.sh: the files of node/ in one script, as instance metadata needs.
set -euo pipefail
cd "$(dirname "$0")/../node"

# embed MODE FILE PATH
embed() {
	printf "\ninstall -D -m %s /dev/stdin %s <<'END_OF_FILE'\n" "$1" "$3"
	sed -e 's|=/usr/libexec/|=/usr/local/libexec/|' -e '/^# shellcheck/d' "$2"
	echo END_OF_FILE
}

cat <<'END'
#!/bin/bash
# A startup script that makes a stock Debian VM join a Slurm cluster. docs/nodes.md lists the metadata that it reads.
# It is generated from the files in node/. After an edit of those, run: make examples/startup-script.sh
set -euo pipefail
END
for file in join guard health-check preemption-watch; do
	embed 0755 $file /usr/local/libexec/slurm-gcpd/$file
done
for file in google.sh slurm.sh; do
	embed 0644 $file /usr/local/libexec/slurm-gcpd/$file
done
for file in *.service *.timer; do
	embed 0644 "$file" "/etc/systemd/system/$file"
done
embed 0644 slurmd.conf /etc/systemd/system/slurmd.service.d/slurm-gcpd.conf
printf '\nexec /usr/local/libexec/slurm-gcpd/join\n'
