"""Local models that answer in other processes: Slurm jobs, or several copies on one machine.

A worker only answers requests, into the cache. Every stage, lock and database stays with the run.
"""
