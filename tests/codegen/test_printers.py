"""Every target against PyTensor's own evaluation of the same graph."""

import ctypes
import shutil
import subprocess
from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from ftrnn import InputError
from ftrnn.codegen.c_printer import CPrinter, c_numbers
from ftrnn.codegen.form import Vector
from ftrnn.codegen.literals import numbers
from ftrnn.codegen.lowering import Lowering
from ftrnn.codegen.numpy_printer import numpy_lines
from ftrnn.codegen.time_loop import Kernel, TimeLoop

TABLE = np.random.default_rng(0).standard_normal((3, 4, 4))
WIDE = np.random.default_rng(1).standard_normal((4, 29))
ROWS = np.array(
    [
        [-2.7, 0.5, 1.5, 2.5],
        [-0.5, -1.5, 0.0, 0.3],
        [1.9, -0.2, 3.0, -3.0],
        [0.01, 2.2, -2.5, 1.0],
        *np.random.default_rng(2).uniform(-2.9, 2.9, (12, 4)),
    ]
)


def whole(x):
    return x.astype("int64")


GRAPHS = {
    "cast to integers": lambda x: whole(x) + x.astype("int8") * 0.5,
    "cast to truth": lambda x: x.astype("bool") * 2.0,
    "sum of truths": lambda x: ((x > 0) + (x > 1)) * 1.0 + (x > 0).sum(1, keepdims=True),
    "logic": lambda x: 1.0 * ((x > 0) & ~(x >= 2) | pt.eq(x, -1.5)) - ((x < 1) ^ pt.neq(x, 0)),
    "sliced integers": lambda x: whole(x)[:, 1:3] + whole(x)[:, ::-2],
    "joined integers": lambda x: pt.concatenate([x.astype("int8"), (x > 0).astype("int8")], 1),
    "integer division": lambda x: whole(x) // 2 + 10 * (whole(x) % 3) + x % 0.75,
    "rounding": lambda x: pt.concatenate(
        [pt.round(x), pt.round(x, "half_away_from_zero"), pt.ceil(x), pt.floor(x), pt.trunc(x), pt.sign(x)], 1
    ),
    "infinity": lambda x: pt.minimum(pt.where(x > 0, np.inf, x), [1.0, np.inf, 2.0, 3.0]) + pt.isinf(x),
    "minus infinity": lambda x: pt.exp(pt.where(x > 0, -np.inf, x)),
    "not a number": lambda x: pt.maximum(0.5, pt.where(x > 1, np.nan, x)) + pt.isnan(x),
    "clip": lambda x: pt.clip(x, -1, [0.0, 1.0, 2.0, np.inf]),
    "smooth": lambda x: pt.concatenate(
        [
            f(x)
            for f in (
                pt.tanh,
                pt.sigmoid,
                pt.softplus,
                pt.expm1,
                pt.sin,
                pt.cos,
                pt.sinh,
                pt.cosh,
                pt.arctan,
                pt.arcsinh,
            )
        ],
        1,
    ),
    "powers": lambda x: x**3 + pt.abs(x) ** 1.5 + pt.log2(1 + x**2) - pt.sqrt(pt.exp2(x)) / pt.log(2 + x * x),
    "products": lambda x: pt.tanh(x @ WIDE) @ WIDE.T,
    "reductions": lambda x: (
        x.max(1, keepdims=True) * x[:, :3].prod(1, keepdims=True) + x.mean(1)[:, None] * x
    ),
    "softmax": lambda x: pt.special.softmax(x, axis=1) + pt.special.log_softmax(x, axis=1),
    "set and add": lambda x: x[:, 0].set(x[:, 1] ** 2)[:, [1, 1, 3]].inc(x[:, :3]),
    "matrix by index": lambda x: (pt.as_tensor(TABLE)[whole(x[:, 0])] @ x[:, :, None])[:, :, 0],
    "matrices of data": lambda x: (x.reshape((-1, 2, 2)) @ x.reshape((-1, 2, 2)).mT).reshape((-1, 4)),
    "transposition": lambda x: (x @ WIDE[:, :27]).reshape((-1, 3, 9)).mT.reshape((-1, 27)) ** 2,
    "einsum": lambda x: pt.einsum("ws,sij,wj->wi", x[:, :3], TABLE, x),
}


def lower(graph, x, row):
    return Lowering.of({x: row}, {}, 1, "v").routine([graph])


@cache
def lowered(name):
    x, row = pt.matrix(), Vector("x", 4)
    graph = GRAPHS[name](x)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):  # which inner graphs go by
        expected = pytensor.function([x], graph, pytensor.compile.Mode("py", None))(ROWS)
    return row, lower(graph, x, row), expected


@pytest.mark.parametrize("name", GRAPHS)
def test_numpy_source(name):
    _, routine, expected = lowered(name)
    constants = [f"{x.name} = np.array([[{numbers(x.values[0])}]])" for x in routine.weights]
    for row, wanted in zip(ROWS, expected, strict=True):
        scope = {"np": np, "x": row[None]}
        exec("\n".join([*constants, *numpy_lines(routine.operations)]), scope)
        np.testing.assert_allclose(scope[routine.results[0].name][0], wanted, atol=1e-12)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("real", "dtype", "tolerance"), [("double", float, 1e-12), ("float", np.float32, 1e-4)]
)
def test_c_source(tmp_path, real, dtype, tolerance):
    lines = ["#include <math.h>"]
    for at, name in enumerate(GRAPHS):
        _, routine, _ = lowered(name)
        [result] = routine.results
        lines += [
            f"void f{at}(const {real} *x, {real} *y) {{ int m = 0; (void)m;",
            *(
                f"const {real} {x.name}[][{x.size}] = {{{{{c_numbers(x.values[0], real)}}}}};"
                for x in routine.weights
            ),
            *CPrinter(real).lines(routine.operations),
            f"for (int i = 0; i < {result.size}; i++) y[i] = {CPrinter().element(result, 'i')};\n}}\n",
        ]
    (tmp_path / "all.c").write_text("\n".join(lines).replace("\nconst", "\nstatic const"))
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "all.c", "-o", "all.so", "-lm"], cwd=tmp_path, check=True)
    library = ctypes.CDLL(tmp_path / "all.so")
    for at, name in enumerate(GRAPHS):
        expected = lowered(name)[2]
        results = np.zeros(expected.shape, dtype)
        for row, result in zip(ROWS.astype(dtype), results, strict=True):
            library[f"f{at}"](row.ctypes, result.ctypes)
        np.testing.assert_allclose(results, expected, atol=tolerance, rtol=tolerance, err_msg=name)


@pytest.mark.parametrize("name", GRAPHS)
def test_casadi_expressions(name):
    casadi = pytest.importorskip("casadi")
    from ftrnn.codegen.casadi_printer import casadi_results

    (row, routine, expected), x = lowered(name), casadi.SX.sym("x", 4)
    function = casadi.Function("f", [x], casadi_results(routine, {row: x}, 0))
    np.testing.assert_allclose(function(ROWS.T).T, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "slopes"),
    [(pt.sigmoid, [0, 0.25, 0]), (pt.softplus, [0, 0.5, 1]), (pt.arcsinh, [1e-4, 1, 1e-4])],
)
def test_casadi_differentiates_the_formulas_at_zero_and_far_out(function, slopes):
    casadi = pytest.importorskip("casadi")
    from ftrnn.codegen.casadi_printer import casadi_results

    x, row, symbol = pt.matrix(), Vector("x", 3), casadi.SX.sym("x", 3)
    [result] = casadi_results(lower(function(x), x, row), {row: symbol}, 0)
    gradient = casadi.Function("f", [symbol], [casadi.gradient(casadi.sum1(result), symbol)])
    np.testing.assert_allclose(np.ravel(gradient([-1e4, 0, 1e4])), slopes, atol=1e-12)


@pytest.mark.parametrize("name", GRAPHS)
def test_onnx_nodes(name):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    from ftrnn.codegen.onnx_printer import OnnxPrinter

    (_, routine, expected), printer = lowered(name), OnnxPrinter(float)
    for weight in routine.weights:
        printer.constant(weight.values, weight.name)
    printer.write(routine.operations)
    ends = (
        [onnx.helper.make_tensor_value_info(x, printer.element, None)] for x in ("x", routine.results[0].name)
    )
    graph = onnx.helper.make_graph(printer.nodes, name, *ends, printer.constants)
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
    assert "Cos" not in {x.op_type for x in printer.nodes}  # older runtimes lack it in double precision
    session = runtime.InferenceSession(model.SerializeToString())
    results = [session.run(None, {"x": row[None]})[0][0] for row in ROWS]
    np.testing.assert_allclose(results, expected, atol=1e-12)


def natively(row, routine, rows):
    kernel = Kernel(TimeLoop(routine.operations, [], [], [row], routine.results), rows.dtype, uniform=True)
    [results], _, _ = kernel(np.empty((1, 0), rows.dtype), [], [rows.T.copy()[None]], (1, len(rows)))
    return results[0].T


@pytest.mark.parametrize("name", GRAPHS)
def test_native_code(name):
    row, routine, expected = lowered(name)
    np.testing.assert_allclose(natively(row, routine, ROWS), expected, atol=1e-12)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "oracle"),
    [(pt.tanh, np.tanh), (pt.exp, np.exp), (pt.sigmoid, lambda x: 1 / (1 + np.exp(-x)))],
)
def test_inline_functions_are_exact_to_rounding_everywhere(function, oracle, precision):
    x, row, limits = pt.matrix(), Vector("x", 1), np.finfo(precision)
    sizes = [*np.geomspace(1e-20, 1000, 3996), 0, np.inf, np.nan, 0.9999 * np.log(limits.max)]
    points = np.array([*sizes, *np.negative(sizes)], precision)[:, None]
    with np.errstate(over="ignore"):
        expected = oracle(points.astype(np.longdouble)).astype(precision)
    results = natively(row, lower(function(x), x, row), points)
    np.testing.assert_allclose(results, expected, rtol=3 * limits.eps, atol=4 * limits.tiny)


@pytest.mark.parametrize(
    "graph",
    [
        GRAPHS["matrix by index"],
        lambda x: x[:, :3][pt.arange(x.shape[0]), whole(x[:, 0])].set(7.0),
        lambda x: x[:, :3][pt.arange(x.shape[0]), whole(x[:, 0])].inc(7.0),
    ],
    ids=["read", "set", "increment"],
)
def test_an_index_out_of_range_gives_nan(graph):
    x, row = pt.matrix(), Vector("x", 4)
    routine = lower(graph(x), x, row)
    rows = np.ones((8, 4)) * np.arange(-4, 4)[:, None]
    assert np.isnan(natively(row, routine, rows)).all(1).tolist() == [True, *[False] * 6, True]


@pytest.mark.parametrize("graph", [pt.gammaln, lambda x: pt.sort(x, 1), lambda x: whole(x) & 2])
def test_an_operation_that_the_form_lacks_is_named(graph):
    x = pt.matrix()
    with pytest.raises(InputError, match=r"(?i)uses (gammaln|sort|and).* cannot be exported"):
        lower(graph(x), x, Vector("x", 4))
