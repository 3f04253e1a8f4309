groups:
  - name: addrtop.records
    rules:
      - record: instance_cgroup:addrtop_latency_seconds:p99_rate5m
        expr: >
          histogram_quantile(0.99,
            sum by (instance, source, cgroup, le) (rate(addrtop_latency_seconds_bucket[5m])))
      - record: instance_cgroup:addrtop_latency_seconds_sum:rate5m
        expr: sum by (instance, source, cgroup) (rate(addrtop_latency_seconds_sum[5m]))
      # A host that does not tell its clock speed has its hardware latencies in cycles.
      - record: instance_cgroup:addrtop_latency_cycles:p99_rate5m
        expr: >
          histogram_quantile(0.99,
            sum by (instance, source, cgroup, le) (rate(addrtop_latency_cycles_bucket[5m])))
      - record: instance_cgroup:addrtop_latency_cycles_sum:rate5m
        expr: sum by (instance, source, cgroup) (rate(addrtop_latency_cycles_sum[5m]))
      - record: instance:addrtop_samples_lost:ratio_rate5m
        expr: >
          sum by (instance, source) (rate(addrtop_samples_total{outcome="lost"}[5m]))
          / sum by (instance, source) (rate(addrtop_samples_total[5m]))
      - record: instance:addrtop_cost:ratio_rate5m
        expr: >
          (rate(addrtop_interrupt_seconds_total[5m]) + rate(process_cpu_seconds_total[5m]))
          / (rate(addrtop_target_cpu_seconds_total[5m]) > 0)

  - name: addrtop.alerts
    rules:
      - alert: AddrtopSlowFaults
        expr: instance_cgroup:addrtop_latency_seconds:p99_rate5m{source="faults"} > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of the page faults of {{ $labels.cgroup }} on {{ $labels.instance }} take over 10 ms"
      - alert: AddrtopCopyOnWriteStorm
        expr: >
          sum by (instance, cgroup, process)
            (rate(addrtop_fault_seconds_total{fault="copy-on-write"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.process }} on {{ $labels.instance }} spends over a tenth of a CPU copying pages after forks"
      - alert: AddrtopFalseSharing
        expr: addrtop_contended_lines{sharing="false"} > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Threads of {{ $labels.process }} on {{ $labels.instance }} falsely share {{ $labels.object }}"
      - alert: AddrtopSamplesLost
        expr: instance:addrtop_samples_lost:ratio_rate5m > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses over 1% of the samples of {{ $labels.source }}"
      - alert: AddrtopFaultsUnwatched
        expr: rate(addrtop_watched_seconds_total{source="faults"}[10m]) < 0.5
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} would miss most slow page faults; raise the budget"
      # With little CPU time, there are too few samples to tell.
      - alert: AddrtopCpuTimeUnseen
        expr: >
          rate(addrtop_sampled_cpu_seconds_total[15m])
          / (rate(addrtop_real_cpu_seconds_total[15m]) > 0.1) < 0.7
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The timer of {{ $labels.instance }} misses over 30% of the CPU time"
      - alert: AddrtopThrottled
        expr: rate(addrtop_throttled_seconds_total[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The kernel of {{ $labels.instance }} throttles {{ $labels.source }}"
      # On a nearly idle host the agent's fixed cost is a large share of very little.
      - alert: AddrtopOverBudget
        expr: >
          instance:addrtop_cost:ratio_rate5m > 1.5 * addrtop_budget_ratio
          and rate(addrtop_target_cpu_seconds_total[5m]) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Sampling on {{ $labels.instance }} costs over 1.5 times its budget"
      - alert: AddrtopSpoolStopped
        expr: addrtop_spool_writable == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its recordings"
      - alert: AddrtopBinariesNotKept
        expr: increase(addrtop_spool_unkept_binaries_total[30m]) > 0
        labels: {severity: info}
        annotations:
          summary: "The spool of {{ $labels.instance }} has no room for some binaries; raise spool-size"
      - alert: AddrtopAgentDown
        expr: up == 0 and on (job, instance) max_over_time(addrtop_build_info[1h])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer"
