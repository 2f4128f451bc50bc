"""The parts of scripts/benchmark. Only `ours` imports shiftlab, and only `peers` the peers."""
