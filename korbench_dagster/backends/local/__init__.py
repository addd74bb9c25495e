"""What back ends share that run a checkpoint on this machine."""
