# promtool test rules monitoring/alerts_test.yml
# Each check lists every alert that fires, so that one too many fails it too.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy pair of controllers is quiet
    interval: 1m
    input_series:
      - series: 'up{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_active{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_sync_last_success_timestamp_seconds{job="slurm-gcpd",instance="a"}'
        values: 0+60x60
      - series: 'slurm_gcpd_config_last_reload_successful{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_node_resumes_total{job="slurm-gcpd",instance="a",nodeset="gpu",result="ok"}'
        values: 0+10x60
      - series: 'slurm_gcpd_node_resumes_total{job="slurm-gcpd",instance="a",nodeset="gpu",result="stockout"}'
        values: 0+1x60
      - series: 'slurm_gcpd_node_resumes_total{job="slurm-gcpd",instance="a",nodeset="gpu",result="withdrawn"}'
        values: 0+50x60
      - series: 'slurm_gcpd_queue_oldest_age_seconds{job="slurm-gcpd",instance="a",nodeset="gpu",kind="resume"}'
        values: 90x60
      - series: 'slurm_gcpd_orphans{job="slurm-gcpd",instance="a",nodeset="gpu"}'
        values: 1x10 0x50
      - series: 'slurm_gcpd_compute_throttled_total{job="slurm-gcpd",instance="a",method="instances.delete"}'
        values: 0+5x3 15x57
      - series: 'slurm_gcpd_preemptions_total{job="slurm-gcpd",instance="a",nodeset="gpu"}'
        values: 0x10 3x50
      - series: 'up{job="slurm-gcpd",instance="b"}'
        values: 1x60
      - series: 'slurm_gcpd_active{job="slurm-gcpd",instance="b"}'
        values: 0x60
      - series: 'slurm_gcpd_sync_last_success_timestamp_seconds{job="slurm-gcpd",instance="b"}'
        values: 0x60
    promql_expr_test:
      - expr: &firing group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: []
      - expr: *firing
        eval_time: 45m
        exp_samples: []

  - name: a daemon that is down is not also one that is not in charge
    interval: 1m
    input_series:
      - series: 'up{job="slurm-gcpd",instance="a"}'
        values: 1x4 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="SlurmGcpdDown"}', value: 1}]

  - name: both daemons stand by
    interval: 1m
    input_series:
      - series: 'up{job="slurm-gcpd",instance="a"}'
        values: 1x20
      - series: 'slurm_gcpd_active{job="slurm-gcpd",instance="a"}'
        values: 0x20
      - series: 'up{job="slurm-gcpd",instance="b"}'
        values: 1x20
      - series: 'slurm_gcpd_active{job="slurm-gcpd",instance="b"}'
        values: 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="SlurmGcpdNoneInCharge"}', value: 1}]

  - name: the loop hangs, so that its gauges are missing
    interval: 1m
    input_series:
      - series: 'up{job="slurm-gcpd",instance="a"}'
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="SlurmGcpdNoneInCharge"}', value: 1}]

  - name: rejected credentials hide their symptoms
    interval: 1m
    input_series:
      - series: 'up{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_active{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="credentials_rejected"}'
        values: 1x60
      - series: 'slurm_gcpd_sync_last_success_timestamp_seconds{job="slurm-gcpd",instance="a"}'
        values: 0x60
      - series: 'slurm_gcpd_node_resumes_total{job="slurm-gcpd",instance="a",nodeset="gpu",result="credentials"}'
        values: 0+10x60
      - series: 'slurm_gcpd_queue_oldest_age_seconds{job="slurm-gcpd",instance="a",nodeset="gpu",kind="suspend"}'
        values: 0+60x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="SlurmGcpdCloudUnreadable"}', value: 1}]

  - name: an unreadable Slurm hides the stale sync
    interval: 1m
    input_series:
      - series: 'up{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_active{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="slurm_unreadable"}'
        values: 1x60
      - series: 'slurm_gcpd_sync_last_success_timestamp_seconds{job="slurm-gcpd",instance="a"}'
        values: 0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="SlurmGcpdSlurmUnreadable"}', value: 1}]

  - name: a zone keeps the sync from being whole
    interval: 1m
    input_series:
      - series: 'up{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_active{job="slurm-gcpd",instance="a"}'
        values: 1x60
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="zone_unreadable"}'
        values: 1x60
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="cloud_unreadable"}'
        values: 0x60
      - series: 'slurm_gcpd_sync_last_success_timestamp_seconds{job="slurm-gcpd",instance="a"}'
        values: 0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="SlurmGcpdSyncStale"}', value: 1}]

  - name: a halted sync is reported before it goes on
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="sync_halted"}'
        values: 0 0 1x5
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="SlurmGcpdSyncHalted"}', value: 1}]

  - name: half the resumes fail
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_node_resumes_total{job="slurm-gcpd",instance="a",nodeset="gpu",result="ok"}'
        values: 0+5x60
      - series: 'slurm_gcpd_node_resumes_total{job="slurm-gcpd",instance="a",nodeset="gpu",result="quota"}'
        values: 0+5x60
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="SlurmGcpdResumesFailing"}', value: 1}]

  - name: a breaker opens and closes
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_breaker_open{job="slurm-gcpd",instance="a",nodeset="gpu"}'
        values: 0 1 1 0
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="SlurmGcpdBreakerOpen"}', value: 1}]
      - expr: *firing
        eval_time: 3m
        exp_samples: []

  - name: a request is stuck
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_queue_oldest_age_seconds{job="slurm-gcpd",instance="a",nodeset="gpu",kind="resume"}'
        values: 0+60x30
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="SlurmGcpdQueueStuck"}', value: 1}]

  - name: throttling lasts
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_compute_throttled_total{job="slurm-gcpd",instance="a",method="instances.delete"}'
        values: 0+5x30
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="SlurmGcpdThrottled"}', value: 1}]

  - name: Spot VMs keep going
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_preemptions_total{job="slurm-gcpd",instance="a",nodeset="gpu"}'
        values: 0+1x30
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="SlurmGcpdPreemptions"}', value: 1}]

  - name: an orphan stays
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_orphans{job="slurm-gcpd",instance="a",nodeset="gpu"}'
        values: 1x40
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples: []
      - expr: *firing
        eval_time: 31m
        exp_samples: [{labels: '{alertname="SlurmGcpdOrphans"}', value: 1}]

  - name: a rollout halts
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_rollout_halted{job="slurm-gcpd",instance="a",nodeset="gpu"}'
        values: 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="SlurmGcpdRolloutHalted"}', value: 1}]

  - name: a reload fails
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_config_last_reload_successful{job="slurm-gcpd",instance="a"}'
        values: 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="SlurmGcpdReloadFailed"}', value: 1}]

  - name: an edit is not applied
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_change_pending{job="slurm-gcpd",instance="a",step="reload"}'
        values: 0x9 1x70
      - series: 'slurm_gcpd_change_pending{job="slurm-gcpd",instance="a",step="jobs"}'
        values: 1x80
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples: []
      - expr: *firing
        eval_time: 75m
        exp_samples: [{labels: '{alertname="SlurmGcpdChangePending"}', value: 1}]

  - name: the disk is full
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="state_unwritable"}'
        values: 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="SlurmGcpdStateUnwritable"}', value: 1}]

  - name: the budget is near
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="budget_near"}'
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="SlurmGcpdBudgetNear"}', value: 1}]

  - name: the budget is spent
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="budget_spent"}'
        values: 0 0 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="SlurmGcpdBudgetSpent"}', value: 1}]

  - name: jobs wait for the hourly limit
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="spending_limit"}'
        values: 1x400
    promql_expr_test:
      - expr: *firing
        eval_time: 5h
        exp_samples: []
      - expr: *firing
        eval_time: 361m
        exp_samples: [{labels: '{alertname="SlurmGcpdAtHourlyLimit"}', value: 1}]

  - name: jobs wait for a price
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="spending_limit"}'
        values: 1x400
      - series: 'slurm_gcpd_problems{job="slurm-gcpd",instance="a",problem="unpriced"}'
        values: 1x400
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 361m
        exp_samples: [{labels: '{alertname="SlurmGcpdUnpriced"}', value: 1}]

  - name: one nodeset idles, and another works
    interval: 1m
    input_series:
      - series: 'slurm_gcpd_cost_dollars_total{job="slurm-gcpd",instance="a",nodeset="a",use="idle"}'
        values: 0+1x200
      - series: 'slurm_gcpd_cost_dollars_total{job="slurm-gcpd",instance="a",nodeset="a",use="jobs"}'
        values: 0+0.5x200
      - series: 'slurm_gcpd_cost_dollars_total{job="slurm-gcpd",instance="a",nodeset="b",use="idle"}'
        values: 0+1x200
      - series: 'slurm_gcpd_cost_dollars_total{job="slurm-gcpd",instance="a",nodeset="b",use="jobs"}'
        values: 0+2x200
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples: []
      - expr: *firing
        eval_time: 150m
        exp_samples: [{labels: '{alertname="SlurmGcpdMostlyIdle"}', value: 1}]
