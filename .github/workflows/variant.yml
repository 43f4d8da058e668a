# Written by ci/workflows.py from src/crosswarp/github/templates/. Make changes there.
# One variant: its build and CPU checks, then its GPU checks on another runner. Trial reverts and sweeps come here too.
name: variant

on:
  workflow_call:
    inputs:
      crosswarp:
        description: What to give `pip install` for crosswarp.
        type: string
        required: true
      job:
        description: An entry of the job matrix from `crosswarp plan --format github`, as JSON.
        type: string
        required: true
      cache:
        description: Reuse object files and passed steps, and carry them between runs.
        type: boolean
        default: false
      sweep-budget:
        description: How long a job of the sweep may build.
        type: string
        default: 3h

permissions:
  contents: read

env:
  ID: ${{ fromJSON(inputs.job).id }}
  COMMIT: ${{ fromJSON(inputs.job).commit }}
  BUNDLE: ${{ fromJSON(inputs.job).bundle }}
  RUNS: ${{ fromJSON(inputs.job).runs }}
  SWEEP: ${{ fromJSON(inputs.job).sweep }}
  NO_CACHE: ${{ !inputs.cache && 'yes' || '' }}
  CROSSWARP_CACHE_SIZE: 500M # all of a repository's caches share 10 GB

jobs:
  build:
    name: build
    runs-on: ${{ fromJSON(inputs.job).runs-on }}
    continue-on-error: ${{ fromJSON(inputs.job).canary }}
    steps:
      - &checkout
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # for a benchmark's baseline
          submodules: recursive
          persist-credentials: false
      - &python
        id: python
        uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6
        with:
          python-version: "3.13"
          update-environment: false # on a runner with no engine, checks use the machine's own Python
      - &install
        name: Install crosswarp
        env:
          CROSSWARP: ${{ inputs.crosswarp }}
          PYTHON: ${{ steps.python.outputs.python-path }}
        run: |
          "$PYTHON" -m venv --without-pip "$RUNNER_TEMP/tools"
          "$PYTHON" -m pip --python "$RUNNER_TEMP/tools" install --quiet "$CROSSWARP" nox
      - &download-trial
        if: ${{ env.BUNDLE }}
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: crosswarp-triage
          path: ${{ runner.temp }}/triage
      - &checkout-trial
        name: Check out the commit that triage asks about
        if: ${{ env.COMMIT }}
        run: |
          if [ -n "$BUNDLE" ]; then git bundle unbundle "$RUNNER_TEMP/triage/triage/$BUNDLE"; fi
          git checkout --quiet --detach "$COMMIT"
          git submodule update --init --recursive
      - if: ${{ inputs.cache }}
        uses: actions/cache/restore@8b402f58fbc84540c8b491a91e594a4576fec3d7 # v5.0.2
        with:
          path: &caches |
            ${{ runner.temp }}/cache/v1/compiler
            ${{ runner.temp }}/cache/v1/steps
          key: &key crosswarp:${{ env.ID }}:${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: "crosswarp:${{ env.ID }}:"
      - name: Sweep # not through nox, where a check may have taken the session's name
        if: ${{ env.SWEEP }}
        env:
          BUDGET: ${{ inputs.sweep-budget }}
          CROSSWARP_CACHE_DIR: ${{ runner.temp }}/cache
        run: |
          "$RUNNER_TEMP/tools/bin/python" -m crosswarp run --sweep --no-cache --variant "$SWEEP" --budget "$BUDGET"
      - name: Build, audit and check
        if: ${{ !env.SWEEP }}
        env:
          NOXSESSION: ${{ fromJSON(inputs.job).sessions }}
          EXPORT: ${{ fromJSON(inputs.job).gpu-sessions }}
          CROSSWARP_CACHE_DIR: ${{ runner.temp }}/cache
        run: |
          for _ in $(seq "$RUNS"); do
            "$RUNNER_TEMP/tools/bin/python" -m nox -- ${NO_CACHE:+--no-cache} ${EXPORT:+--export "$RUNNER_TEMP/export"}
          done
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: crosswarp-results-${{ env.ID }}-build
          path: .crosswarp
          include-hidden-files: true
          overwrite: true
      - if: ${{ fromJSON(inputs.job).gpu-sessions }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: crosswarp-export-${{ env.ID }}
          path: ${{ runner.temp }}/export
          include-hidden-files: true
          retention-days: 3
          overwrite: true
      - if: ${{ !cancelled() && inputs.cache }}
        uses: actions/cache/save@8b402f58fbc84540c8b491a91e594a4576fec3d7 # v5.0.2
        with:
          path: *caches
          key: *key

  gpu:
    name: gpu
    needs: build
    if: ${{ fromJSON(inputs.job).gpu-sessions }}
    runs-on: ${{ fromJSON(inputs.job).gpu-runs-on }}
    continue-on-error: ${{ fromJSON(inputs.job).canary }}
    steps:
      - *checkout
      - *python
      - *install
      - *download-trial
      - *checkout-trial
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: crosswarp-export-${{ env.ID }}
          path: ${{ runner.temp }}/export
      - name: Check on the GPU
        env:
          NOXSESSION: ${{ fromJSON(inputs.job).gpu-sessions }}
        run: |
          for _ in $(seq "$RUNS"); do
            "$RUNNER_TEMP/tools/bin/python" -m nox -- ${NO_CACHE:+--no-cache} --from "$RUNNER_TEMP/export"
          done
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: crosswarp-results-${{ env.ID }}-gpu
          path: .crosswarp
          include-hidden-files: true
          overwrite: true
