# For the repository that Flux syncs from, as .gitlab-ci.yml. See gitlab.md.
variables:
  RELEASE: "0.1.0" # of fluxstrap

.fluxstrap:
  image: alpine:3.22
  before_script:
    - url="https://github.com/fluxstrap/fluxstrap/releases/download/v$RELEASE"
    - archive="fluxstrap_${RELEASE}_linux_amd64.tar.gz"
    - (cd /tmp && wget -q "$url/$archive" "$url/checksums.txt" && grep " $archive\$" checksums.txt | sha256sum -c)
    - tar -xzf "/tmp/$archive" -C /usr/local/bin fluxstrap
  artifacts:
    when: always
    reports:
      junit: fluxstrap.xml

# This job needs no cluster and no token, so it is safe for a merge request from a fork.
check:
  extends: .fluxstrap
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0" # the base commit must be in the clone
  cache:
    key: charts
    paths: [.charts]
  script:
    - fluxstrap check --fetch --chart-cache .charts --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" -o junit > fluxstrap.xml

# This job needs two protected CI/CD variables: GITLAB_TOKEN (masked), and KUBECONFIG (of type File).
# GitLab sets CI_SERVER_URL, which tells fluxstrap the host that may get the token.
install:
  extends: .fluxstrap
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      changes: [fluxstrap.yaml, "clusters/**/*"]
  resource_group: flux-install
  timeout: 30m
  script:
    # If Flux's own files must change, this opens a merge request. Its merge runs the job again, which then finishes.
    - fluxstrap install -f fluxstrap.yaml --provider gitlab --pull-request -o junit > fluxstrap.xml
  allow_failure:
    exit_codes: [5] # waiting for that merge
