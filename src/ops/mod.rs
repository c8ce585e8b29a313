//! What is done to batches. This module touches no disk, clock or thread.
