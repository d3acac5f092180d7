"""A policy as ONNX or C.

`policy` writes all of `predict` as one JAX function, `tracing` turns that into a small `graph`, and `to_onnx` and
`to_c` write the graph out. `checking` compares what they wrote with `predict`. None of them knows an algorithm.
"""
