# The image for deploy/smoke-test.yaml. goreleaser builds it, with the binary beside this file.
# The base has CA certificates, and the shell and curl with which the CronJob sends its metrics.
FROM curlimages/curl:8.16.0
COPY fluxstrap /usr/local/bin/fluxstrap
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 65534:65534
ENTRYPOINT ["fluxstrap"]
