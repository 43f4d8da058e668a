# The tools come from .venv, so run ./dev once first.
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, language: system, types: [python], entry: .venv/bin/ruff check --fix}
      - {id: ruff-format, name: ruff format, language: system, types: [python], entry: .venv/bin/ruff format}
      - {id: mypy, name: mypy, language: system, files: ^src/, pass_filenames: false, entry: .venv/bin/mypy}
      - {id: guards, name: crosswarp guards, language: system, files: ^csrc/, entry: .venv/bin/crosswarp guards}
