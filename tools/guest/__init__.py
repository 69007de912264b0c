"""Runs shell commands on another kernel, in an emulated machine that has no network or disk."""
