"""Drives bpfprof, workloads and servers, for the end-to-end tests and the benchmarks."""
