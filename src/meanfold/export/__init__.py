"""A fitted encoder as SQL or ONNX. Exports hold the fitted values and compute no statistic."""
