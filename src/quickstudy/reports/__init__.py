"""From the logs of many runs to curves and statistics. It needs no JAX, and imports nothing that a log names."""
