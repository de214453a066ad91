"""Page's cumulative sum on a series of misfits, with a threshold from series like the fleet's own."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from ftrnn.fleet.model import defaults

_AT_ONCE, _LONGEST = 250, 2000  # trial logs, and the blocks in each


@dataclass(frozen=True)
class Detector:
    """`usual` (blocks, channels) are the misfits of sound systems, in order."""

    usual: np.ndarray

    @classmethod
    def of(cls, usual: np.ndarray, outputs: int) -> "Detector":
        """Too short a record gives way to an invented one, as uneven as real logs are."""
        if len(usual) >= defaults.LEAST_USUAL_BLOCKS:
            return cls(usual)
        spread, keep = defaults.DEFAULT_MISFIT
        shocks = np.random.default_rng(0).standard_normal((2000, outputs))
        return cls(lfilter([spread * np.sqrt(1 - keep**2)], [1, -keep], shocks, 0) - spread**2 / 2)

    @property
    def allowance(self) -> np.ndarray:
        """(channels,): the misfit above which evidence grows."""
        return self.usual.mean(0) + np.maximum(self.usual.std(0), 2 * np.log(defaults.LEAST_CHANGE))

    def evidence(self, misfits: np.ndarray, channel: int) -> np.ndarray:
        """Along the last axis: the sum of the excesses since that sum was last zero."""
        sums = np.cumsum(misfits - self.allowance[channel], -1)
        return sums - np.minimum.accumulate(np.minimum(sums, 0), -1)

    def threshold(self, channel: int, blocks: int, known_blocks: int, rate: float) -> float:
        """What the evidence exceeds in this share of sound logs of so many blocks.

        Those are pieced together from long runs of `usual`, which keeps its slow swings. A system's expected
        error was measured on `known_blocks`, so each also gets the chance error of such a measurement.
        """
        usual, rng = self.usual[:, channel], np.random.default_rng(0)
        peaks = []
        for _ in range(defaults.ALARM_TRIALS // _AT_ONCE):
            known = _pieced(usual, int(np.clip(known_blocks, 1, len(usual))), rng)
            misfits = _pieced(usual, min(blocks, _LONGEST), rng) - (
                known.mean(1, keepdims=True) - usual.mean()
            )
            peaks.append(self.evidence(misfits, channel).max(1))
        # A longer log is several tries. Rarer peaks than the trials show are taken to thin out exponentially.
        rate, ordered = rate / max(blocks / _LONGEST, 1), np.sort(np.concatenate(peaks))
        tail = ordered[-len(ordered) // 20 :]
        rare = tail[0] + (tail - tail[0]).mean() * np.log(len(tail) / len(ordered) / rate)
        found = rare if rate < 0.05 else np.quantile(ordered, 1 - rate)
        return float(max(found, defaults.LEAST_EVIDENCE * usual.std(), 1e-3))

    def change(self, misfits: np.ndarray, channel: int) -> tuple[int, int]:
        """Its first and last block: the step that best explains the evidence's peak."""
        last = int(self.evidence(misfits, channel).argmax())
        sums = np.cumsum(misfits[last::-1] - self.usual[:, channel].mean())
        return last - int(np.argmax(sums / np.sqrt(np.arange(1, last + 2)))), last


def _pieced(usual: np.ndarray, blocks: int, rng: np.random.Generator) -> np.ndarray:
    run = int(np.clip(len(usual) // 8, 1, defaults.ALARM_RUN))
    starts = rng.integers(len(usual), size=(_AT_ONCE, -(-blocks // run), 1))
    return usual[(starts + np.arange(run)).reshape(_AT_ONCE, -1)[:, :blocks] % len(usual)]
