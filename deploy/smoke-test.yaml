# Tests every 15 minutes that Flux syncs, and sends the result to a Prometheus Pushgateway.
# Set the image's version and PUSHGATEWAY_URL, then add this file to your cluster's folder in Git.
# docs/monitoring.md describes the metrics, and the two files that add permissions.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fluxstrap-verify
  namespace: flux-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fluxstrap-verify
  namespace: flux-system
rules:
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories]
    verbs: [list, watch]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [list, watch]
  # To ask for a reconciliation, fluxstrap sets an annotation on the root Kustomization and its source.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories]
    resourceNames: [flux-system]
    verbs: [patch]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    resourceNames: [flux-system]
    verbs: [patch]
  # Without these the test still works, but it cannot say why a controller is not running.
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fluxstrap-verify
  namespace: flux-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fluxstrap-verify
subjects:
  - kind: ServiceAccount
    name: fluxstrap-verify
    namespace: flux-system
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: fluxstrap-verify
  namespace: flux-system
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 840
      template:
        spec:
          serviceAccountName: fluxstrap-verify
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: verify
              image: ghcr.io/fluxstrap/fluxstrap:VERSION
              command:
                - sh
                - -c
                # A failed test is sent too. PUT replaces all metrics of the last run.
                - |
                  metrics=$(fluxstrap verify --timeout 2m --output prometheus)
                  status=$?
                  printf '%s\n' "$metrics" |
                    curl --fail --silent --show-error --max-time 30 --request PUT --data-binary @- "$PUSHGATEWAY_URL" ||
                    exit 1
                  exit "$status"
              env:
                # passive or branch. The commit probe would add two commits to your branch on each run.
                - name: FLUXSTRAP_PROBE
                  value: passive
                # If clusters share a Pushgateway, give each a label of its own: append /cluster/NAME.
                - name: PUSHGATEWAY_URL
                  value: http://pushgateway.monitoring:9091/metrics/job/fluxstrap
              # The branch probe needs GITHUB_TOKEN, or the token of your Git host, from this Secret.
              envFrom:
                - secretRef:
                    name: fluxstrap-verify
                    optional: true
              resources:
                requests:
                  cpu: 50m
                  memory: 128Mi
                limits:
                  memory: 512Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              # A large repository is fetched into a temporary file.
              volumeMounts:
                - name: tmp
                  mountPath: /tmp
          volumes:
            - name: tmp
              emptyDir: {}
