"""Sizes past which work is refused, before anything is allocated."""

from ftrnn.errors import InputError

MAX_ARRAY_BYTES = 2**30
MAX_FILE_BYTES = 2**27
MAX_LETTERS = 2**16
MAX_WORDS = 8192
MAX_DIMENSION = 4096
MAX_WORD_LENGTH = 64
MAX_SAMPLE = 5 * 10**7


class TooLargeError(InputError):
    """A step would need more memory than is allowed. The message names the setting to change."""


def require_room(numbers: int, what: str, remedy: str) -> None:
    if 8 * numbers > MAX_ARRAY_BYTES:
        raise TooLargeError(
            f"{what} would take {8 * numbers / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_ARRAY_BYTES / 2**30:g} GiB. {remedy}"
        )


def require_operator_room(letters: int, dimension: int) -> None:
    require_room(
        letters * dimension**2,
        f"{letters:,} operators of dimension {dimension:,}",
        "Lower the dimension (--dimension), or merge rare symbols.",
    )
