"""ONNX graphs, written from the records of format 4. Begin with `export`."""
