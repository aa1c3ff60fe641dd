# Alert rules for Prometheus. docs/observing.md explains the metrics.
groups:
  - name: anybolt
    rules:
      # The limit is the topology's own `topology.max.lag.secs`.
      - alert: AnyboltBehind
        expr: anybolt_lag_seconds > anybolt_lag_limit_seconds
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            The input of {{ $labels.component }} in {{ $labels.topology }}
            has waited for {{ $value | humanizeDuration }}
          description: "`anybolt top {{ $labels.topology }}` shows the bottleneck."

      # Being behind has the alert above. This one goes on while the verdict changes.
      - alert: AnyboltUnhealthy
        expr: anybolt_healthy == 0 unless on (instance, topology) anybolt_health_verdict{verdict="behind"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }} is not healthy"
          description: "`anybolt health {{ $labels.topology }}` says why."

      # It also fires for a run that was meant to end. To watch only your services, put their
      # names in the first selector: anybolt_healthy{topology=~"orders|billing"}.
      - alert: AnyboltGone
        expr: last_over_time(anybolt_healthy[1d]) unless anybolt_healthy
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }} is not running any more, or `anybolt ui` is down"

      - alert: AnyboltNothingRuns
        expr: absent(anybolt_healthy)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No topology is running, or `anybolt ui` cannot be scraped

      - alert: AnyboltDeadLetters
        expr: anybolt_dead_letters_waiting > 0
        labels: {severity: warning}
        annotations:
          summary: "Dead letters wait in {{ $labels.topology }}: {{ $value }}"
          description: "`anybolt dead list {{ $labels.topology }}` shows their reasons."
