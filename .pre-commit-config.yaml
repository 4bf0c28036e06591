# Fast checks of the staged files. `make lint` adds mypy and lintr.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: python
        additional_dependencies: &ruff ["ruff>=0.17"]
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: python
        additional_dependencies: *ruff
        types: [python]
        require_serial: true
      - id: merge-conflict-markers
        name: no merge conflict markers
        entry: '^(<{7}|>{7}) '
        language: pygrep
        types: [text]
      - id: breakpoints
        name: no breakpoints
        entry: '^\s*(breakpoint|browser)\(\)'
        language: pygrep
        types_or: [python, r]
