# yaml-language-server: $schema=fluxstrap.schema.json
# All that a CI job needs, beside a token in GITHUB_TOKEN:
#   fluxstrap install -f configs/ci.yaml
repo: acme/fleet
path: clusters/lab

# auto takes the standard controllers, adds what the repository needs, and shrinks until it fits.
profile: auto

# The job made the cluster a moment ago.
waitForCluster: 2m

authorName: Fleet CI
authorEmail: ci@example.com
