# yaml-language-server: $schema=fluxstrap.schema.json
# One small box: two controllers with lowered requests.
repo: acme/fleet
path: clusters/edge
profile: minimal
size: small
