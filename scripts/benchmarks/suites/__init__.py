"""Benchmarks with tables of their own. Each module here is a job of `scripts/benchmark`.

It has `main(peers, only)`: the folder of the peers' environment, or None to time shiftlab alone,
and the cases to run, or an empty list for all.
"""
