# Prometheus alert rules for slurm-gcpd. They expect a scrape job named
# slurm-gcpd, whose targets have a cluster label if there are several clusters.
# A rule for a symptom keeps quiet while its cause has an alert of its own.
groups:
  - name: slurm-gcpd
    rules:
      - alert: SlurmGcpdDown
        expr: up{job="slurm-gcpd"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "slurm-gcpd on {{ $labels.instance }} does not answer Prometheus."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#the-daemon-is-down

      - alert: SlurmGcpdNoneInCharge
        expr: up{job="slurm-gcpd"} == 1 unless on (job, cluster) slurm_gcpd_active == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No slurm-gcpd is in charge, or its main loop hangs."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#no-daemon-is-in-charge

      - alert: SlurmGcpdCloudUnreadable
        expr: slurm_gcpd_problems{problem=~"credentials_rejected|cloud_unreadable"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Compute Engine cannot be read: {{ $labels.problem }}."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#compute-engine-cannot-be-read

      - alert: SlurmGcpdSlurmUnreadable
        expr: slurm_gcpd_problems{problem=~"slurm_unreadable|not_a_controller"} > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Slurm cannot be read: {{ $labels.problem }}."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#slurm-cannot-be-read

      - alert: SlurmGcpdSyncStale
        expr: |
          time() - slurm_gcpd_sync_last_success_timestamp_seconds > 600
          and on (job, instance) slurm_gcpd_active == 1
          unless on (job, instance) slurm_gcpd_problems{problem=~"credentials_rejected|cloud_unreadable|slurm_unreadable"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No sync has read all of Slurm and the cloud for ten minutes."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#the-sync-has-stopped

      - alert: SlurmGcpdSyncHalted
        expr: slurm_gcpd_problems{problem="sync_halted"} > 0
        labels:
          severity: critical
        annotations:
          summary: "The sync would delete or fail most nodes, and holds back."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#the-sync-has-stopped

      - alert: SlurmGcpdResumesFailing
        expr: |
          sum without (result) (increase(slurm_gcpd_node_resumes_total{result!~"ok|withdrawn|rollback"}[15m]))
            / sum without (result) (increase(slurm_gcpd_node_resumes_total{result!~"withdrawn|rollback"}[15m])) > 0.25
          unless on (job, instance) slurm_gcpd_problems{problem=~"credentials_rejected|cloud_unreadable"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over a quarter of the nodes asked of {{ $labels.nodeset }} get no VM."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#nodes-get-no-vm

      - alert: SlurmGcpdBreakerOpen
        expr: slurm_gcpd_breaker_open == 1
        labels:
          severity: critical
        annotations:
          summary: "VMs of {{ $labels.nodeset }} do not register, so it takes no jobs."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#vms-start-but-do-not-join

      - alert: SlurmGcpdQueueStuck
        expr: |
          slurm_gcpd_queue_oldest_age_seconds > 600
          unless on (job, instance) slurm_gcpd_problems{problem=~"credentials_rejected|cloud_unreadable|slurm_unreadable"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A {{ $labels.kind }} in {{ $labels.nodeset }} has waited for over ten minutes."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#requests-are-slow

      - alert: SlurmGcpdThrottled
        expr: sum without (method) (rate(slurm_gcpd_compute_throttled_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Compute Engine has been refusing calls under a rate limit for 15 minutes."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#requests-are-slow

      - alert: SlurmGcpdPreemptions
        expr: increase(slurm_gcpd_preemptions_total[30m]) > 10
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.nodeset }} has lost more than ten Spot VMs in half an hour."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#running-nodes-are-lost

      - alert: SlurmGcpdOrphans
        expr: slurm_gcpd_orphans > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "VMs of {{ $labels.nodeset }} run while Slurm has their nodes off."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#vms-stay-when-they-should-go

      - alert: SlurmGcpdRolloutHalted
        expr: slurm_gcpd_rollout_halted == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The rollout of {{ $labels.nodeset }} has halted."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#a-change-does-not-take-effect

      - alert: SlurmGcpdReloadFailed
        expr: slurm_gcpd_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The config was refused, and the next start would fail on it."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#a-change-does-not-take-effect

      - alert: SlurmGcpdChangePending
        # One that waits for jobs can rightly take days.
        expr: >-
          max without (step) (slurm_gcpd_change_pending{step!="jobs"}) == 1
          unless slurm_gcpd_config_last_reload_successful == 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The config, the daemon and Slurm have disagreed for an hour."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#a-change-does-not-take-effect

      - alert: SlurmGcpdStateUnwritable
        expr: slurm_gcpd_problems{problem=~"state_unwritable|ledger_unwritable"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The state directory cannot be written."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#the-state-directory-is-in-trouble

      - alert: SlurmGcpdBudgetNear
        expr: slurm_gcpd_problems{problem="budget_near"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The month is heading for monthly_budget."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#money-runs-short

      - alert: SlurmGcpdBudgetSpent
        expr: slurm_gcpd_problems{problem="budget_spent"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "monthly_budget is spent, so no VM is bought."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#money-runs-short

      - alert: SlurmGcpdAtHourlyLimit
        expr: slurm_gcpd_problems{problem="spending_limit"} > 0 unless on (job, instance) slurm_gcpd_problems{problem="unpriced"} > 0
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "Jobs have waited for max_per_hour for six hours."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#money-runs-short

      - alert: SlurmGcpdUnpriced
        expr: slurm_gcpd_problems{problem="unpriced"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A kind of VM has no price, so under the spending limits it is not bought."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#money-runs-short

      - alert: SlurmGcpdMostlyIdle
        # Spares, login VMs and reservations are idle on purpose.
        expr: >-
          sum without (use) (increase(slurm_gcpd_cost_dollars_total{use=~"idle|boot|failed_starts|held"}[1d])) > 50
          and sum without (use) (increase(slurm_gcpd_cost_dollars_total{use=~"idle|boot|failed_starts|held"}[1d]))
          > sum without (use) (increase(slurm_gcpd_cost_dollars_total{use="jobs"}[1d]))
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "In the last day, {{ $labels.nodeset }} has cost more without a job than with one."
          runbook_url: https://github.com/slurm-gcpd/slurm-gcpd/blob/main/docs/troubleshooting.md#money-runs-short
