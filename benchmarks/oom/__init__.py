"""Benchmarks of the sequence models. Run each as `python -m benchmarks oom-NAME DATA_FOLDER`."""
