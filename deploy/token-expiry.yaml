# Add this file to smoke-test.yaml if the cluster fetches with a token, to get its expiry date as a metric.
# fluxstrap reads the token from the Git Secret, and asks the Git host when it expires.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fluxstrap-verify-token
  namespace: flux-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [flux-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fluxstrap-verify-token
  namespace: flux-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fluxstrap-verify-token
subjects:
  - kind: ServiceAccount
    name: fluxstrap-verify
    namespace: flux-system
