rules:
  self-repository:
    # It asks for `uses: $/...`, which actionlint 1.7.12 refuses. For a workflow, `./` names the same commit.
    disable: true
