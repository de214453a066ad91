"""A system and its noise model as the matrices of one filter."""

import numpy as np

from ftrnn.fleet.model.default_noise import with_noise_model
from ftrnn.fleet.model.modes import in_modes
from ftrnn.fleet.model.noise import NoiseModel
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.kalman import MEAN_SIZE, StateSpace


def noise_of(system: System) -> NoiseModel:
    noise = with_noise_model(system.model).noise_model
    assert noise is not None
    return noise if system.facts.variances is None else noise.with_variances(system.facts.variances)


def state_space(system: System, noise: NoiseModel) -> StateSpace:
    """Readings see the measured states if there are any, and otherwise the noise model's coefficients."""
    count = len(system.measured_states)
    latent = noise.latent if count else noise.in_groups()
    rates, turns, signals = (np.pad(x, (count, 0)) for x in (latent.rates, latent.turns, latent.signals))
    belief = np.eye(len(latent.modes))
    if len(latent.modes) and system.facts.covariance is not None:
        size = np.square(latent.loadings[:, latent.modes[0]]).mean()
        belief = in_modes(system.model, noise.modes, system.facts.covariance[0]) / size
    profile = system.model.calibration.profile
    found = StateSpace(
        rates=rates,
        turns=turns,
        signals=0 * signals if count else signals,
        loadings=np.eye(count, len(rates)) if count else latent.loadings,
        groups=latent.groups,
        trust=noise.trust,
        white=noise.white,
        levels=np.arange(count)[:, None] if count else latent.levels,
        gains=np.full(count, -1) if count else latent.gains,
        first_scales=MEAN_SIZE * np.sqrt(system.facts.error_ratio),
        profile=np.ones((len(noise.white), 2, 1)) if profile is None else profile,
        modes=count + latent.modes,
        belief=belief,
    )
    return StateSpace(*map(np.array, map(np.ascontiguousarray, found)))
