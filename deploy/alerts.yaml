# Alerts on the metrics of smoke-test.yaml, for the Prometheus Operator.
# Without the operator, copy everything under spec into a rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fluxstrap
  namespace: flux-system
spec:
  groups:
    - name: fluxstrap
      rules:
        - alert: FluxSmokeTestFailing
          expr: fluxstrap_verify_success == 0
          for: 20m # two runs in a row
          labels:
            severity: critical
          annotations:
            summary: The Flux smoke test fails, so commits may not reach the cluster.
            description: The log of the last fluxstrap-verify Job has the cause. You can also run fluxstrap doctor.
        # A Pushgateway keeps the last result forever, so success alone proves nothing.
        - alert: FluxSmokeTestNotRunning
          expr: time() - fluxstrap_verify_timestamp_seconds > 3600 or absent(fluxstrap_verify_timestamp_seconds)
          for: 20m
          labels:
            severity: warning
          annotations:
            summary: The Flux smoke test has not reported a result recently.
            description: Check the CronJob fluxstrap-verify, and its PUSHGATEWAY_URL.
        - alert: FluxTokenExpiresSoon
          expr: fluxstrap_credential_expiry_timestamp_seconds - time() < 14 * 86400
          labels:
            severity: warning
          annotations:
            summary: The {{ $labels.credential }} token for the Git host expires in less than 14 days.
            description: For the cluster token, run fluxstrap rotate. For the caller token, update the Job's Secret.
