"""From a step's graph to code: one intermediate representation (IR), and a printer for each target.

`lowering.py` translates a graph into the IR of `form.py`. The `*_printer.py` modules print that as LLVM, C,
NumPy, ONNX or CasADi. `time_loop.py` wraps the LLVM in a loop over time, and `native.py` compiles it.
"""
