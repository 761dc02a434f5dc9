# yaml-language-server: $schema=fluxstrap.schema.json
# Three clusters behind a protected branch, with no deploy key. Run with:
#   FLUXSTRAP_APP_PRIVATE_KEY="$(cat app.pem)" fluxstrap install -f fleet.yaml --wait
repo: acme/fleet
pullRequest: true
auth: github-app
appID: 123456
profile: minimal

clusters:
  - name: staging # context staging, path clusters/staging
    size: small
  - name: eu
    wave: 2
  - name: us
    wave: 2
