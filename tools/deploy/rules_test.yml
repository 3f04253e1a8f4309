# promtool test rules rules_test.yml
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      # One fault in ten is slow on a, and none on b.
      - {series: 'addrtop_latency_seconds_bucket{instance="a",source="faults",cgroup="db.service",le="0.01"}', values: 0+90x40}
      - {series: 'addrtop_latency_seconds_bucket{instance="a",source="faults",cgroup="db.service",le="0.1"}', values: 0+100x40}
      - {series: 'addrtop_latency_seconds_bucket{instance="a",source="faults",cgroup="db.service",le="+Inf"}', values: 0+100x40}
      - {series: 'addrtop_latency_seconds_bucket{instance="b",source="faults",cgroup="db.service",le="0.01"}', values: 0+100x40}
      - {series: 'addrtop_latency_seconds_bucket{instance="b",source="faults",cgroup="db.service",le="+Inf"}', values: 0+100x40}
      - {series: 'addrtop_samples_total{instance="a",source="timer",outcome="kept"}', values: 0+1000x40}
      - {series: 'addrtop_samples_total{instance="a",source="timer",outcome="lost"}', values: 0+1x40}
      - {series: 'addrtop_samples_total{instance="b",source="timer",outcome="kept"}', values: 0+1000x40}
      - {series: 'addrtop_samples_total{instance="b",source="timer",outcome="lost"}', values: 0+50x40}
      # Two busy CPUs, at a cost of 2.5%.
      - {series: 'addrtop_target_cpu_seconds_total{instance="a"}', values: 0+120x40}
      - {series: 'addrtop_interrupt_seconds_total{instance="a"}', values: 0+2x40}
      - {series: 'process_cpu_seconds_total{instance="a"}', values: 0+1x40}
      - {series: 'addrtop_budget_ratio{instance="a"}', values: 0.01+0x40}
      - {series: 'addrtop_build_info{instance="b"}', values: 1+0x5 stale}
      - {series: 'up{instance="b"}', values: 1+0x5 0+0x35}
      - {series: 'up{instance="no-agent"}', values: 0+0x40}
      # Only db's faults are copies.
      - {series: 'addrtop_fault_seconds_total{instance="a",source="faults",cgroup="db.service",process="db",fault="copy-on-write"}', values: 0+12x40}
      - {series: 'addrtop_fault_seconds_total{instance="a",source="faults",cgroup="web.service",process="web",fault="first-touch"}', values: 0+12x40}
      - {series: 'addrtop_spool_unkept_binaries_total{instance="a"}', values: 0+1x40}
      - {series: 'addrtop_spool_unkept_binaries_total{instance="b"}', values: 3+0x40}
      # a watches a tenth of the time and sees half of the CPU time; c is nearly idle.
      - {series: 'addrtop_watched_seconds_total{instance="a",source="faults"}', values: 0+6x40}
      - {series: 'addrtop_watched_seconds_total{instance="b",source="faults"}', values: 0+60x40}
      - {series: 'addrtop_watched_seconds_total{instance="b",source="timer"}', values: 0+6x40}
      - {series: 'addrtop_real_cpu_seconds_total{instance="a",source="timer"}', values: 0+60x40}
      - {series: 'addrtop_sampled_cpu_seconds_total{instance="a",source="timer"}', values: 0+30x40}
      - {series: 'addrtop_real_cpu_seconds_total{instance="b",source="timer"}', values: 0+60x40}
      - {series: 'addrtop_sampled_cpu_seconds_total{instance="b",source="timer"}', values: 0+58x40}
      - {series: 'addrtop_real_cpu_seconds_total{instance="c",source="timer"}', values: 0+1x40}
      - {series: 'addrtop_sampled_cpu_seconds_total{instance="c",source="timer"}', values: 0+0x40}
      # d has SPE and no clock speed, and all its accesses take from 256 to 512 cycles.
      - {series: 'addrtop_latency_cycles_bucket{instance="d",source="spe",cgroup="db.service",le="256"}', values: 0+0x40}
      - {series: 'addrtop_latency_cycles_bucket{instance="d",source="spe",cgroup="db.service",le="512"}', values: 0+60x40}
      - {series: 'addrtop_latency_cycles_bucket{instance="d",source="spe",cgroup="db.service",le="+Inf"}', values: 0+60x40}
      - {series: 'addrtop_latency_cycles_sum{instance="d",source="spe",cgroup="db.service"}', values: 0+18000x40}
    promql_expr_test:
      - eval_time: 40m
        expr: round(instance_cgroup:addrtop_latency_cycles:p99_rate5m)
        exp_samples: [{labels: '{instance="d",source="spe",cgroup="db.service"}', value: 509}]
      - eval_time: 40m
        expr: round(instance_cgroup:addrtop_latency_cycles_sum:rate5m)
        exp_samples: [{labels: '{instance="d",source="spe",cgroup="db.service"}', value: 300}]
    alert_rule_test:
      - eval_time: 40m
        alertname: AddrtopFaultsUnwatched
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: faults}
            exp_annotations: {summary: a would miss most slow page faults; raise the budget}
      - eval_time: 40m
        alertname: AddrtopCpuTimeUnseen
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: timer}
            exp_annotations: {summary: The timer of a misses over 30% of the CPU time}
      - eval_time: 40m
        alertname: AddrtopCopyOnWriteStorm
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cgroup: db.service, process: db}
            exp_annotations: {summary: db on a spends over a tenth of a CPU copying pages after forks}
      - eval_time: 40m
        alertname: AddrtopBinariesNotKept
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations: {summary: The spool of a has no room for some binaries; raise spool-size}
      - eval_time: 40m
        alertname: AddrtopSlowFaults
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: faults, cgroup: db.service}
            exp_annotations: {summary: 1% of the page faults of db.service on a take over 10 ms}
      - eval_time: 40m
        alertname: AddrtopSamplesLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, source: timer}
            exp_annotations: {summary: b loses over 1% of the samples of timer}
      - eval_time: 40m
        alertname: AddrtopOverBudget
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Sampling on a costs over 1.5 times its budget}
      - eval_time: 40m
        alertname: AddrtopAgentDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: The agent on b does not answer}
