"""Times joinflow beside DuckDB and Polars.

Linux counts a parent's peak memory in its child's, so this process stays small: whatever needs
DuckDB or Polars is in `jobs`, and runs in a process of its own.
"""
