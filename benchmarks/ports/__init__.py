"""Workloads rewritten by hand for other engines.

A port is named after its workload, takes that workload's variables by name, and returns its results.
"""
