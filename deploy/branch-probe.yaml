# Add this file to smoke-test.yaml for FLUXSTRAP_PROBE=branch.
# The probe creates a GitRepository and a Kustomization for a temporary branch, and deletes them again.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fluxstrap-verify-branch
  namespace: flux-system
rules:
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories]
    verbs: [get, create, patch, delete]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, create, patch, delete]
  # The probe is a ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  # A Lease keeps two probes from running at once.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fluxstrap-probe]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fluxstrap-verify-branch
  namespace: flux-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fluxstrap-verify-branch
subjects:
  - kind: ServiceAccount
    name: fluxstrap-verify
    namespace: flux-system
