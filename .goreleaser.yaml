version: 2
project_name: fluxstrap

env: [CGO_ENABLED=0]

before:
  hooks:
    # With -trimpath, this build shares its compiled packages with the release's own.
    - go build -trimpath -ldflags "-X main.releaseVersion=v{{ .Version }}" -o bin/release/fluxstrap ./cmd/fluxstrap
    - rm -rf bin/release/man bin/release/completions
    - mkdir bin/release/completions
    - sh -c 'bin/release/fluxstrap completion bash > bin/release/completions/fluxstrap.bash'
    - sh -c 'bin/release/fluxstrap completion zsh > bin/release/completions/_fluxstrap'
    - sh -c 'bin/release/fluxstrap completion fish > bin/release/completions/fluxstrap.fish'
    - sh -c 'bin/release/fluxstrap completion powershell > bin/release/completions/fluxstrap.ps1'
    - env SOURCE_DATE_EPOCH={{ .CommitTimestamp }} bin/release/fluxstrap man bin/release/man
    - sh -c 'gzip -9n bin/release/man/*.1'

builds:
  - &build
    id: fluxstrap
    main: ./cmd/fluxstrap
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.releaseVersion=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  # The same program, under the name that the flux CLI runs for `flux strap`.
  - <<: *build
    id: flux-strap
    binary: flux-strap

archives:
  # The action's download.sh goes by this name.
  - id: fluxstrap
    ids: [fluxstrap]
    name_template: "fluxstrap_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides: &zip
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README.md
      - docs/*.md
      - docs/*.y*ml
      - docs/guides/*
      - docs/development/*
      - configs/*
      - deploy/*
      - {src: bin/release/completions/*, dst: completions, strip_parent: true}
      - {src: bin/release/man/*, dst: man, strip_parent: true}
  - id: flux-strap
    ids: [flux-strap]
    name_template: "flux-strap_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides: *zip
    files: [LICENSE]

nfpms:
  - ids: [fluxstrap]
    formats: [deb, rpm]
    description: Installs Flux CD on a Kubernetes cluster, and proves that it works
    homepage: https://github.com/fluxstrap/fluxstrap
    maintainer: The fluxstrap authors
    license: Apache-2.0
    section: admin
    mtime: "{{ .CommitDate }}"
    contents:
      - {src: bin/release/man/*, dst: /usr/share/man/man1/}
      - {src: bin/release/completions/fluxstrap.bash, dst: /usr/share/bash-completion/completions/fluxstrap}
      - {src: bin/release/completions/fluxstrap.fish, dst: /usr/share/fish/vendor_completions.d/fluxstrap.fish}
      - {src: bin/release/completions/_fluxstrap, dst: /usr/share/zsh/vendor-completions/_fluxstrap, packager: deb}
      - {src: bin/release/completions/_fluxstrap, dst: /usr/share/zsh/site-functions/_fluxstrap, packager: rpm}
      - {src: LICENSE, dst: /usr/share/doc/fluxstrap/copyright, packager: deb}
      - {src: LICENSE, dst: /usr/share/licenses/fluxstrap/LICENSE, packager: rpm}

dockers:
  - &image
    ids: [fluxstrap]
    goarch: amd64
    use: buildx
    image_templates: ["ghcr.io/fluxstrap/fluxstrap:v{{ .Version }}-amd64"]
    build_flag_templates: [--platform=linux/amd64, --provenance=false]
  - <<: *image
    goarch: arm64
    image_templates: ["ghcr.io/fluxstrap/fluxstrap:v{{ .Version }}-arm64"]
    build_flag_templates: [--platform=linux/arm64, --provenance=false]

docker_manifests:
  - name_template: "ghcr.io/fluxstrap/fluxstrap:v{{ .Version }}"
    image_templates:
      - "ghcr.io/fluxstrap/fluxstrap:v{{ .Version }}-amd64"
      - "ghcr.io/fluxstrap/fluxstrap:v{{ .Version }}-arm64"

checksum:
  name_template: checksums.txt

release:
  prerelease: auto
