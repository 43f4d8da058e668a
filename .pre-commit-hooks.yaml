- id: crosswarp-guards
  name: crosswarp guards
  description: Report dead and wrong CUDA, ROCm and torch version guards.
  entry: crosswarp guards
  language: python
  files: &sources (\.(c|cc|cpp|cxx|c\+\+|cu|cuh|hip|mm|h|hh|hpp|hxx|h\+\+|inl|inc|ipp|tpp|tcc|py|cmake)|CMakeLists\.txt)$
  require_serial: true  # each process reads the whole project's definitions

- id: crosswarp-guards-fix
  name: crosswarp guards --fix
  description: Remove dead version guards, and report the wrong ones.
  entry: crosswarp guards --fix
  language: python
  files: *sources
  require_serial: true

- id: crosswarp-lint
  name: crosswarp lint
  description: Report portability hazards between CUDA and ROCm.
  entry: crosswarp lint
  language: python
  files: *sources
  require_serial: true
