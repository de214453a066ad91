from dataclasses import replace

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode

from ftrnn.oom import graphs
from tests.oom.sources import HMM, random_system

INPUTS = [pt.dvector("sigma"), pt.dtensor3("tau"), pt.dvector("omega"), pt.lvector("codes")]


def evaluator(graph):
    value = graph(*INPUTS)
    function = pytensor.function(INPUTS, [value, *pt.grad(value, INPUTS[:3])], mode=Mode("py", None))
    return lambda system, word: function(system.sigma, system.tau, system.omega, system.encode(word))


def test_the_word_function_matches_the_system():
    evaluate, system = evaluator(graphs.word_function), random_system(0)
    for word in ("", "b", "abbab"):
        assert evaluate(system, word)[0] == pytest.approx(system(word))


def test_the_log_likelihood_survives_a_long_word_and_its_gradient_matches_finite_differences():
    evaluate, system = evaluator(graphs.log_likelihood), HMM.system()
    long = HMM.sample(1200, 0).symbols
    assert system(long) == 0
    assert evaluate(system, long)[0] == pytest.approx(HMM.log_likelihood(long))
    for name, gradient in zip(("sigma", "tau", "omega"), evaluate(system, "abcca")[1:], strict=True):
        step = 1e-7 * np.random.default_rng(0).standard_normal(gradient.shape)
        up, down = (replace(system, **{name: getattr(system, name) + way * step})("abcca") for way in (1, -1))
        assert np.sum(gradient * step) == pytest.approx(np.log(up / down) / 2, rel=1e-6)
