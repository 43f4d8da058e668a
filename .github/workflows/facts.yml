# Takes in new releases of CUDA and torch, and proposes what they change in the facts. See docs/facts.md.
name: facts

on:
  schedule:
    - cron: "43 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: ${{ github.workflow }}

jobs:
  # This job runs compilers that it has just downloaded, so it can't write to the repository.
  generate:
    name: generate
    runs-on: ${{ vars.SLOW_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 300
    permissions:
      contents: read
    outputs:
      changed: ${{ steps.difference.outputs.changed }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Trust Debian's archive, which has the nvcc of CUDA 11.8
        run: sudo apt-get update && sudo apt-get install -y debian-archive-keyring
      - run: ./dev -s facts -- --refresh
      - name: Save the difference
        id: difference
        run: |
          git add --all
          git diff --cached --binary >"$RUNNER_TEMP/facts.patch"
          if [ -s "$RUNNER_TEMP/facts.patch" ]; then echo changed=true >>"$GITHUB_OUTPUT"; fi
      - if: ${{ steps.difference.outputs.changed }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: facts
          path: ${{ runner.temp }}/facts.patch

  propose:
    name: propose
    needs: generate
    if: ${{ needs.generate.outputs.changed }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write # pushes the branch
      pull-requests: write # opens its pull request
    env:
      BRANCH: update-facts
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: facts
          path: ${{ runner.temp }}
      - name: Commit the pins and the data, and nothing else
        run: |
          git apply --index "$RUNNER_TEMP/facts.patch" \
            --include 'ci/facts/*_pins.json' \
            --include 'src/crosswarp/backends/toolchains.toml' \
            --include 'src/crosswarp/catalog/*.json' \
            --include 'src/crosswarp/catalog/declared/*'
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m 'Update the facts' -m 'The package indexes have releases that the pins lacked.'
      - name: Open the pull request, or update the open one
        env:
          GH_TOKEN: ${{ github.token }}
          BODY: >-
            Made by `./dev -s facts -- --refresh`. For a new torch, add its builds to ci/facts/tables_published.toml.
            Close and reopen this pull request to start its checks, which a workflow's own push does not.
        run: |
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -z "$(gh pr list --head "$BRANCH" --json number --jq '.[].number')" ]; then
            gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" --title 'Update the facts' --body "$BODY"
          fi
