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

  triage:
    needs: matrix
    if: ${{ !cancelled() }} # also after a green night, which closes issues
    uses: ./.github/workflows/triage.yml
    permissions:
      contents: read
      issues: write # one issue for each cause
    with:
      crosswarp: .
