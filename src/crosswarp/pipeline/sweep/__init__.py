"""Builds the supported pairs of toolkit and arch that no variant builds.

`plan` chooses and orders them, `building` builds them, `disk` keeps the installed toolkits within a bound, and
`outcomes` says what a pair's results mean. `matrix.pairs` defines a pair.
"""
