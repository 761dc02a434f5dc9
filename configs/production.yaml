# yaml-language-server: $schema=fluxstrap.schema.json
# A large cluster with tenants. The first run needs SOPS_AGE_KEY, DB_PASSWORD, REGION,
# STATUS_TOKEN and SLACK_ADDRESS; later runs keep what the cluster holds.
repo: acme/fleet
path: clusters/production
profile: standard
size: large
lockdown: true

controllers:
  kustomize-controller:
    requests: {cpu: 500m, memory: 512Mi}
    concurrency: 30
    args: [--concurrent-ssa=8]
    env: {TZ: Europe/Oslo}

nodes:
  selector: {role: flux}
  affinity: {topology.kubernetes.io/zone: [a, b]}
  tolerations: [{key: role, value: flux, effect: NoSchedule}]
  safeToEvict: true

storage: {class: fast, size: 10Gi}

# Label a Kustomization, HelmRelease or source with sharding.fluxcd.io/key: tenants to move it there.
shards: [tenants]

sync: {retryInterval: 1m, timeout: 5m}

sops: {ageKeyVariable: SOPS_AGE_KEY}
secrets:
  - name: cluster-secrets
    fromVariables: {db_password: DB_PASSWORD}
configMaps:
  - name: cluster-settings
    fromVariables: {region: REGION}

webhook: {url: https://flux.example.com}
commitStatus: {tokenVariable: STATUS_TOKEN}
alerts: {type: slack, channel: platform, addressVariable: SLACK_ADDRESS}

patches:
  - target: {kind: ServiceAccount, name: source-controller}
    patch: |
      - op: add
        path: /metadata/annotations/eks.amazonaws.com~1role-arn
        value: arn:aws:iam::111122223333:role/flux
