# Any file can change a build, and check reads the whole repository, so the hooks take no file names.
- id: fluxstrap-check
  name: fluxstrap check
  description: Check that Flux can apply the repository, and that an empty cluster can start from it.
  entry: fluxstrap check
  language: golang
  pass_filenames: false
  always_run: true
- id: fluxstrap-check-system
  name: fluxstrap check
  description: The same, with the fluxstrap that is on PATH.
  entry: fluxstrap check
  language: system
  pass_filenames: false
  always_run: true
