version: "2"

run:
  timeout: 15m
  build-tags: [bench]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gochecknoinits
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        # The import rules of docs/architecture.md.
        sdk:
          files: ["!**/internal/gce/**", "!**/internal/sim/gcesim/**"]
          deny:
            - pkg: cloud.google.com/go
              desc: only internal/gce and its simulator import Google's SDK
            - pkg: google.golang.org/api
              desc: only internal/gce and its simulator import Google's SDK
        plain-values:
          files: ["**/internal/config/**", "**/internal/hostlist/**"]
          list-mode: lax
          allow:
            - github.com/slurm-gcpd/slurm-gcpd/internal/config
            - github.com/slurm-gcpd/slurm-gcpd/internal/hostlist
          deny:
            - pkg: github.com/slurm-gcpd/slurm-gcpd
              desc: config and hostlist import nothing of ours but each other
        pure-planner:
          files: ["**/internal/reconcile/**", "**/internal/placement/**"]
          deny:
            - pkg: context
              desc: deciding does no I/O
            - pkg: os
              desc: deciding does no I/O
            - pkg: net/http
              desc: deciding does no I/O
        one-way:
          files: ["**/internal/**", "!**/internal/service/**", "!**/internal/demo/**", "!$test"]
          deny:
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/daemon
              desc: only service imports daemon
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/service
              desc: only the commands and the demo run a service
        outside-worlds:
          files: ["**/internal/gce/**", "**/internal/slurm/**", "**/internal/store/**", "**/internal/inbox/**"]
          deny:
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile
              desc: the outside worlds know nothing of what is decided
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/placement
              desc: the outside worlds know nothing of what is decided
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/instance
              desc: the outside worlds know nothing of what is decided
        simulators:
          files: ["**/internal/**", "!**/internal/sim/**", "!**/internal/demo/**", "!$test"]
          deny:
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/sim
              desc: only tests, "demo" and "simulate" use the simulators

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
