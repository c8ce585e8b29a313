"""Times joinflow beside its peers.

Linux counts a parent's peak memory in its child's, so this process stays small: whatever needs
a peer or a library is in `jobs`, and runs in a process of its own.
"""
