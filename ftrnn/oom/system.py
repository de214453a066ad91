"""The sequential system, f(x1..xk) = sigma tau_xk ... tau_x1 omega, and its algebra."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ftrnn.errors import InputError

Word = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class SequentialSystem:
    """A linear representation of a function on words: an OOM, a PSR or a multiplicity automaton.

    It is immutable. Many matrices give one function, so compare systems with `equivalent`.

    Parameters
    ----------
    alphabet : tuple
        The letters.
    sigma : ndarray (d,)
        Evaluates a state.
    tau : ndarray (letters, d, d)
        One operator for each letter.
    omega : ndarray (d,)
        The state of the empty word.

    Examples
    --------
    >>> from ftrnn.oom import SequentialSystem
    >>> coin = SequentialSystem("ht", [1.0], [[[0.25]], [[0.75]]], [1.0])
    >>> coin("ht")
    0.1875
    """

    alphabet: tuple[Hashable, ...]
    sigma: np.ndarray
    tau: np.ndarray
    omega: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "alphabet", tuple(self.alphabet))
        for name in ("sigma", "tau", "omega"):
            object.__setattr__(self, name, frozen_array(name, getattr(self, name)))
        d, letters = self.omega.size, len(self.alphabet)
        if (self.sigma.shape, self.tau.shape, self.omega.shape) != ((d,), (letters, d, d), (d,)):
            raise InputError(
                f"for {letters} letters, sigma, tau and omega need shapes (d,), ({letters}, d, d) and (d,), "
                f"not {self.sigma.shape}, {self.tau.shape} and {self.omega.shape}."
            )
        if len(self._codes) < letters:
            raise InputError("the letters of the alphabet must be distinct.")

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.alphabet, self.sigma, self.tau, self.omega)  # unpickled arrays are writable

    @property
    def dimension(self) -> int:
        """The size d of the state."""
        return len(self.omega)

    def __call__(self, word: Iterable[Hashable]) -> float:
        """The word function f.

        Parameters
        ----------
        word : iterable
            Its letters.
        """
        return float(self.sigma @ self.state(word))

    def encode(self, word: Iterable[Hashable]) -> np.ndarray:
        """The index into `tau` of each letter.

        Parameters
        ----------
        word : iterable
            Its letters.
        """
        try:
            return np.array([self._codes[letter] for letter in word], dtype=np.int64)
        except KeyError as error:
            raise InputError(f"{error.args[0]!r} is not in the system's alphabet.") from None

    def state(self, word: Iterable[Hashable]) -> np.ndarray:
        """tau_word omega, not normalised.

        Parameters
        ----------
        word : iterable
            Its letters.
        """
        state = self.omega
        for code in self.encode(word):
            state = self.tau[code] @ state
        return state

    def states(self, words: Sequence[Word]) -> np.ndarray:
        """One row tau_word omega for each word.

        Parameters
        ----------
        words : sequence of words
            The pasts.
        """
        return self._products([tuple(word) for word in words], self.tau, self.omega)

    def tests(self, words: Sequence[Word]) -> np.ndarray:
        """One row sigma tau_word for each word: times the state of x, it gives f(x word).

        Parameters
        ----------
        words : sequence of words
            The futures.
        """
        return self._products([tuple(word)[::-1] for word in words], self.tau.mT, self.sigma)

    def change_basis(self, rho: np.ndarray) -> "SequentialSystem":
        """The equivalent system whose states are rho times these.

        Parameters
        ----------
        rho : ndarray (d, d)
            An invertible matrix.
        """
        if np.shape(rho) != (self.dimension,) * 2 or np.linalg.matrix_rank(rho) < self.dimension:
            raise InputError(f"a change of basis is an invertible matrix of size {self.dimension}.")
        return self._projected(np.asarray(rho), np.linalg.inv(rho))

    def reversed(self) -> "SequentialSystem":
        """The system that gives each word the value of its mirror image."""
        return SequentialSystem(self.alphabet, self.omega, self.tau.mT, self.sigma)

    def minimised(self, tolerance: float = 1e-9) -> "SequentialSystem":
        """An equivalent system of the least dimension.

        Parameters
        ----------
        tolerance : float
            Directions that are smaller than this, relatively, count as zero.
        """
        reachable, _ = self._reachable(tolerance)
        system = self._projected(reachable, reachable.T)
        if np.linalg.norm(system.sigma) <= tolerance * np.linalg.norm(self.sigma):
            return system._projected(reachable[:0, : len(reachable)], reachable.T[: len(reachable), :0])
        observable, _ = system.reversed()._reachable(tolerance)
        return system._projected(observable, observable.T)

    def equivalent(self, other: "SequentialSystem", tolerance: float = 1e-8) -> bool:
        """Whether both give every word the same value.

        Parameters
        ----------
        other : SequentialSystem
            Its letters may be in another order.
        tolerance : float
            The relative difference that still counts as the same.
        """
        if set(self.alphabet) != set(other.alphabet):
            return False
        d, size = self.dimension, self.dimension + other.dimension
        tau = np.zeros((len(self.alphabet), size, size))
        tau[:, :d, :d], tau[:, d:, d:] = self.tau, other.tau[other.encode(self.alphabet)]
        difference = SequentialSystem(
            self.alphabet, np.r_[self.sigma, -other.sigma], tau, np.r_[self.omega, other.omega]
        )
        # Every state is a combination of these words' states, so agreeing on them is agreeing on all.
        _, words = difference._reachable(1e-12)
        states = difference.states(words)
        return bool(np.all(abs(states @ difference.sigma) <= tolerance * abs(states) @ abs(difference.sigma)))

    def core_tests(self, tolerance: float = 1e-9) -> tuple[Word, ...]:
        """Short words whose values determine the state, one for each dimension of the minimal system.

        Parameters
        ----------
        tolerance : float
            Directions that are smaller than this, relatively, count as zero.
        """
        _, mirrored = self.minimised(tolerance).reversed()._reachable(tolerance)
        return tuple(word[::-1] for word in mirrored)

    def interpretable(self, tests: Sequence[Word] | None = None) -> "SequentialSystem":
        """The minimal system whose state after x lists f(x y) for each test y: a PSR.

        Parameters
        ----------
        tests : sequence of words, optional
            Linearly independent futures. The default is `core_tests()`.
        """
        minimal = self.minimised()
        rho = minimal.tests(self.core_tests() if tests is None else tests)
        if np.linalg.matrix_rank(rho) != len(rho) or len(rho) != minimal.dimension:
            raise InputError(f"this system needs {minimal.dimension} linearly independent tests.")
        return minimal.change_basis(rho)

    def stationary_state(self) -> np.ndarray:
        """The state that a step leaves unchanged on average, scaled to sigma state = 1.

        It is found by least squares, because a learnt system may have larger or complex eigenvalues.
        Where letters are (action, observation) pairs, the actions are taken as uniformly random.
        """
        actions = {letter[0] if isinstance(letter, tuple) else None for letter in self.alphabet}
        drift = self.tau.sum(axis=0) / len(actions) - np.eye(self.dimension)
        state = np.linalg.lstsq(np.vstack([drift, self.sigma]), np.r_[np.zeros(self.dimension), 1.0])[0]
        return state / (self.sigma @ state)

    def prefixes(self) -> "SequentialSystem":
        """For a language: the system whose value on x is the total of f over strings that begin with x."""
        total = self.tau.sum(axis=0)
        if self.dimension and abs(np.linalg.eigvals(total)).max() >= 1 - 1e-12:
            raise InputError("this system is not a language: its values have no finite sum over all strings.")
        return replace(self, sigma=np.linalg.solve((np.eye(self.dimension) - total).T, self.sigma))

    @cached_property
    def _codes(self) -> dict[Hashable, int]:
        return {letter: code for code, letter in enumerate(self.alphabet)}

    def _projected(self, into: np.ndarray, back: np.ndarray) -> "SequentialSystem":
        return SequentialSystem(self.alphabet, self.sigma @ back, into @ self.tau @ back, into @ self.omega)

    def _products(self, words: list[Word], operators: np.ndarray, first: np.ndarray) -> np.ndarray:
        known: dict[Word, np.ndarray] = {(): first}
        for word in words:
            for length, code in enumerate(self.encode(word), 1):
                if word[:length] not in known:
                    known[word[:length]] = operators[code] @ known[word[: length - 1]]
        return np.array([known[word] for word in words]).reshape(len(words), self.dimension)

    def _reachable(self, tolerance: float) -> tuple[np.ndarray, list[Word]]:
        """Orthonormal rows that span all states, and words whose states span the same.

        Length by length, the word that adds most to the span is taken first.
        """
        basis = np.zeros((0, self.dimension))
        words: list[Word] = []
        candidates: list[Word] = [()]
        states, noise = self.omega[None], np.array([tolerance * np.linalg.norm(self.omega)])
        gains = np.linalg.norm(self.tau, axis=(1, 2))
        while candidates:
            taken = []
            while len(basis) < self.dimension:
                new = states - states @ basis.T @ basis
                new -= new @ basis.T @ basis  # once more, for what rounding left
                sizes = np.linalg.norm(new, axis=1)
                best = int(np.argmax(np.where(sizes > noise, sizes, 0)))
                if sizes[best] <= noise[best]:
                    break
                basis = np.vstack([basis, new[best] / sizes[best]])
                taken.append(best)
            words += [candidates[index] for index in taken]
            candidates = [(*candidates[index], letter) for index in taken for letter in self.alphabet]
            parents = states[taken] / np.linalg.norm(states[taken], axis=1, keepdims=True)
            states = (self.tau @ parents.T).transpose(2, 0, 1).reshape(len(candidates), self.dimension)
            noise = tolerance * np.tile(np.maximum(gains, 1e-3 * gains.max(initial=0)), len(taken))
        return basis, words


def frozen_array(name: str, values: object) -> np.ndarray:
    """A finite, read-only copy."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity.")
    array.flags.writeable = False
    return array
