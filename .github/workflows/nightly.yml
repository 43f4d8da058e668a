# Written by ci/workflows.py from src/crosswarp/github/templates/. Make changes there.
name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  matrix:
    uses: ./.github/workflows/matrix.yml
    permissions:
      contents: read
    with:
      crosswarp: .
      nightly: true
      sweep-jobs: 256 # one for each supported toolkit; with fewer, they take turns

  triage:
    needs: matrix
    if: ${{ !cancelled() }} # also after a green night, which closes issues
    uses: ./.github/workflows/triage.yml
    permissions:
      contents: read
      issues: write # one issue for each cause
    with:
      crosswarp: .

  slow:
    name: slow tests
    # Some of them build toolchain images. SLOW_RUNNER can name a runner with more disk than a hosted one has.
    runs-on: ${{ vars.SLOW_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 300
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: ./dev -s slow
