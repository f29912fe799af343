# scripts/package.sh runs nfpm in a directory that has this one as packaging/, and
# what "make install" leaves as root/. Slurm is no dependency: many sites build it.
name: slurm-gcpd
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: admin
priority: optional
maintainer: slurm-gcpd authors <slurm-gcpd@users.noreply.github.com>
homepage: https://github.com/slurm-gcpd/slurm-gcpd
license: Apache-2.0
changelog: changelog.yaml
description: |-
  Compute Engine VMs for Slurm's cloud nodes
  A daemon for a Slurm controller that creates and deletes Google Compute
  Engine VMs as Slurm's power saving asks for them.
recommends:
  - ca-certificates
suggests:
  - nftables # for the guard
  - bash-completion
umask: 0o022

scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove

overrides:
  deb:
    depends: [iproute2] # for apply's trial slurmctld
    scripts:
      postremove: packaging/scripts/postremove-deb
  rpm:
    depends: [iproute, util-linux]
    scripts:
      postremove: packaging/scripts/postremove-rpm

rpm:
  group: System Environment/Daemons
  buildhost: localhost

# Last, since the script adds the .rpm's documentation: nfpm marks it only file by file.
contents:
  - { src: root/usr/bin/slurm-gcpd, dst: /usr/bin/slurm-gcpd }
  - { src: slurm-gcpd, dst: /usr/bin/slurm-gcpd-resume, type: symlink }
  - { src: slurm-gcpd, dst: /usr/bin/slurm-gcpd-suspend, type: symlink }
  - { src: slurm-gcpd, dst: /usr/bin/slurm-gcpd-resume-fail, type: symlink }
  - { src: slurm-gcpd, dst: /usr/bin/slurm-gcpd-prolog, type: symlink }
  - { dst: /etc/slurm-gcpd, type: dir }
  - { src: root/etc/slurm-gcpd/config.toml, dst: /etc/slurm-gcpd/config.toml, type: config|noreplace }
  - { src: root/usr/lib/systemd/system/*.service, dst: /usr/lib/systemd/system/ }
  - { dst: /usr/lib/systemd/system/slurmctld.service.wants, type: dir }
  - { src: ../slurm-gcpd-inbox.service, dst: /usr/lib/systemd/system/slurmctld.service.wants/slurm-gcpd-inbox.service, type: symlink }
  - { src: root/usr/libexec/slurm-gcpd, dst: /usr/libexec/slurm-gcpd, type: tree }
  - { src: root/usr/share/slurm-gcpd, dst: /usr/share/slurm-gcpd, type: tree }
  - { src: root/usr/share/doc/slurm-gcpd, dst: /usr/share/doc/slurm-gcpd, type: tree, packager: deb }
  - { dst: /usr/share/doc/slurm-gcpd, type: dir, packager: rpm }
  - { dst: /usr/share/licenses/slurm-gcpd, type: dir, packager: rpm }
  - { src: root/usr/share/man/man1/*, dst: /usr/share/man/man1/, packager: deb }
  - { src: root/usr/share/man/man5/*, dst: /usr/share/man/man5/, packager: deb }
  - { src: root/usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/ }
  - { src: root/usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/ }
  - { src: root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm }
  - { src: root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb }
  - { src: LICENSE, dst: /usr/share/licenses/slurm-gcpd/LICENSE, type: license, packager: rpm }
  - { src: packaging/copyright, dst: /usr/share/doc/slurm-gcpd/copyright, packager: deb }
  - { src: packaging/lintian-overrides, dst: /usr/share/lintian/overrides/slurm-gcpd, packager: deb }
