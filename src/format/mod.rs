//! Bytes to batches and back. This module is handed readers, and touches no disk, clock or thread.
