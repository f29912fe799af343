version: "2"

run:
  timeout: 15m
  build-tags: [bench, deploy]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gochecknoinits
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: internal/(fleet|rules|upkeep|order|cost|spending|waiting|price|reconcile|status|placement|problem|timelimit)/
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: deciding is given the time
        - pattern: ^(gce|slurm)\.Client
          msg: deciding makes no call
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
        pure:
          files: ["**/internal/fleet/**", "**/internal/rules/**", "**/internal/upkeep/**", "**/internal/order/**", "**/internal/cost/**", "**/internal/spending/**", "**/internal/waiting/**", "**/internal/price/**", "**/internal/reconcile/**", "**/internal/status/**", "**/internal/placement/**", "**/internal/problem/**", "**/internal/timelimit/**", "!$test"]
          deny:
            - { pkg: context, desc: deciding does no I/O and draws nothing }
            - { pkg: os, desc: deciding does no I/O and draws nothing }
            - { pkg: net/http, desc: deciding does no I/O and draws nothing }
            - { pkg: go.uber.org/zap, desc: deciding does no I/O and draws nothing }
            - { pkg: log, desc: deciding does no I/O and draws nothing }
            - { pkg: math/rand, desc: deciding does no I/O and draws nothing }
            - { pkg: crypto/rand, desc: deciding does no I/O and draws nothing }
            - { pkg: github.com/google/uuid, desc: deciding does no I/O and draws nothing }
        # Each of these may import only those before it.
        fleet:
          files: ["**/internal/fleet/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/problem, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/timelimit, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/catalog, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/inventory, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/rules, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/upkeep, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/order, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        problem-timelimit:
          files: ["**/internal/problem/**", "**/internal/timelimit/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/catalog, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/inventory, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/rules, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/upkeep, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/order, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        catalog-inventory:
          files: ["**/internal/catalog/**", "**/internal/inventory/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/rules, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/upkeep, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/order, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        rules:
          files: ["**/internal/rules/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/upkeep, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/order, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        upkeep:
          files: ["**/internal/upkeep/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/order, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        order:
          files: ["**/internal/order/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        cost-spending:
          files: ["**/internal/cost/**", "**/internal/spending/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/waiting, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        before-cost:
          files: ["**/internal/fleet/**", "**/internal/problem/**", "**/internal/timelimit/**", "**/internal/catalog/**", "**/internal/inventory/**", "**/internal/rules/**", "**/internal/upkeep/**", "**/internal/order/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/waiting, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/cost, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/spending, desc: it is of a later layer }
        waiting:
          files: ["**/internal/waiting/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/reconcile, desc: it is of a later layer }
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        reconcile:
          files: ["**/internal/reconcile/**", "!$test"]
          deny:
            - { pkg: github.com/slurm-gcpd/slurm-gcpd/internal/status, desc: it is of a later layer }
        one-way:
          files: ["**/internal/**", "!**/internal/service/**", "!**/internal/rehearsal/**", "!$test"]
          deny:
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/daemon
              desc: only service imports daemon
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/service
              desc: only the commands and a rehearsal run a service
        outside-worlds:
          files: ["**/internal/gce/**", "**/internal/slurm/**", "**/internal/store/**", "**/internal/inbox/**"]
          deny:
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/fleet
              desc: the outside worlds know nothing of what is decided
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/placement
              desc: the outside worlds know nothing of what is decided
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/instance
              desc: the outside worlds know nothing of what is decided
        simulators:
          files: ["**/internal/**", "!**/internal/sim/**", "!**/internal/rehearsal/**", "!**/internal/demo/**", "!$test"]
          deny:
            - pkg: github.com/slurm-gcpd/slurm-gcpd/internal/sim
              desc: only tests, rehearsals, "demo" and "simulate" use the simulators

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
