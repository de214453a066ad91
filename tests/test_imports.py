import ast
import subprocess
import sys
from pathlib import Path

import ftrnn

BASE = {"errors", "storage", "checks", "budget", "text", "cache", "machine_code", "jit", "jit_key"}
ALLOWED = {
    "errors": set(),
    "storage": BASE,
    "checks": BASE,
    "budget": BASE,
    "text": BASE,
    "cache": BASE,
    "machine_code": BASE,
    "jit": BASE,
    "jit_key": BASE,
    "parallel": BASE,
    "plots": BASE,
    "codegen": BASE,
    "graphs": BASE | {"codegen"},
    "data": BASE,
    "nn": BASE | {"graphs"},
    "optimize": BASE | {"graphs"},
    "fleet": BASE | {"codegen", "graphs", "nn", "optimize", "data", "parallel"},
    "oom": BASE | {"graphs", "nn", "optimize", "data", "parallel", "plots"},
    "loading": BASE | {"fleet", "oom"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    root = Path(ftrnn.__file__).parent
    for layer, allowed in ALLOWED.items():
        names = [
            name
            for path in [*root.glob(f"{layer}.py"), *root.glob(f"{layer}/**/*.py")]
            for name in imports(path)
        ]
        assert {name.split(".")[1] for name in names if name.startswith("ftrnn.")} <= allowed | {layer}, layer
        assert layer not in ("nn", "optimize", "graphs") or not any(
            name.startswith("pandas") for name in names
        )


def test_the_command_starts_without_the_numerical_libraries():
    code = "import sys, ftrnn.cli; print(*{'numpy', 'pandas', 'pytensor'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_imports_run_downward_within_the_fleet():
    root, layers = Path(ftrnn.__file__).parent / "fleet", ["model", "learn", "track", "use"]
    for at, layer in enumerate(layers):
        names = {
            name.split(".")[2]
            for x in (root / layer).rglob("*.py")
            for name in imports(x)
            if ".fleet." in name
        }
        assert layer in names
        assert names <= {*layers[: at + 1], "Pickled"}, layer


def test_only_the_fleets_model_runs_or_lowers_a_graph():
    root = Path(ftrnn.__file__).parent / "fleet"
    above = [path for path in root.rglob("*.py") if path.parent.name != "model"]
    names = {name for path in above for name in imports(path) if name.startswith("ftrnn.graphs")}
    assert names == {"ftrnn.graphs.compiled_step.Buffers"}
