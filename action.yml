name: fluxstrap
description: Put Flux CD on a Kubernetes cluster, and prove that it works
branding: {icon: git-merge, color: blue}

inputs:
  version:
    description: Release of fluxstrap to download, such as v1.2.3. Without it, the fluxstrap on PATH runs.
  releases:
    description: Where releases are downloaded from. It holds a folder for each version.
    default: https://github.com/fluxstrap/fluxstrap/releases/download
  command:
    description: The command to run, such as install, check or verify. On a pull request, check compares with the base branch.
    default: install
  config:
    description: The config file. Without it, fluxstrap.yaml or fluxstrap.yml is read, and check reads every config in the repository.
  args:
    description: More arguments, one on each line, such as --dry-run or --profile=minimal. No shell reads them.
  token:
    description: Token for the repository. Without it, GITHUB_TOKEN or GH_TOKEN is used, and then the job's own token.
  app-id:
    description: ID of a GitHub App, as FLUXSTRAP_APP_ID.
  app-private-key:
    description: The App's private key, as FLUXSTRAP_APP_PRIVATE_KEY.
  cluster-token:
    description: Read-only token for the cluster to keep, as FLUXSTRAP_CLUSTER_TOKEN.
  kubeconfig:
    description: Content of a kubeconfig, which is on disk only while the command runs. Without it, the job's own is used.
  fail-on-waiting:
    description: Whether the step fails when the run waits for a person (exit code 5), true or false.
    default: "false"

outputs:
  outcome:
    description: How the run ended, such as done, waiting, refused or changes.
    value: ${{ steps.run.outputs.outcome }}
  exit-code:
    description: The exit code of fluxstrap.
    value: ${{ steps.run.outputs.exit-code }}
  pull-request-url:
    description: The pull request that the run opened or updated, if any.
    value: ${{ steps.run.outputs.pull-request-url }}

runs:
  using: composite
  steps:
    - name: Download fluxstrap
      if: inputs.version != ''
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/.github/action/download.sh"
      env:
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_RELEASES: ${{ inputs.releases }}
    - name: Keep the Helm charts that check downloads
      if: inputs.command == 'check'
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/fluxstrap-charts
        key: fluxstrap-charts-${{ github.run_id }}
        restore-keys: fluxstrap-charts-
    - name: Run fluxstrap
      id: run
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/.github/action/run.sh"
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_TOKEN: ${{ inputs.token }}
        JOB_TOKEN: ${{ github.token }}
        INPUT_APP_ID: ${{ inputs.app-id }}
        INPUT_APP_PRIVATE_KEY: ${{ inputs.app-private-key }}
        INPUT_CLUSTER_TOKEN: ${{ inputs.cluster-token }}
        INPUT_KUBECONFIG: ${{ inputs.kubeconfig }}
        INPUT_FAIL_ON_WAITING: ${{ inputs.fail-on-waiting }}
