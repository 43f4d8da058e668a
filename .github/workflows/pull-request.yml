# Written by ci/workflows.py from src/crosswarp/github/templates/. Make changes there.
name: pull request

on:
  pull_request:
  push:
    branches: ["main"] # fills the caches that pull requests start from

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  matrix:
    uses: ./.github/workflows/matrix.yml
    permissions:
      contents: read
      pull-requests: write # for the summary's one comment
    with:
      crosswarp: .
      tier: pr
      comment: true
