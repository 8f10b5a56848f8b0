"""Mistakes that reach users as a line of text instead of a traceback."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the fix, on one line."""


def few(names: Iterable[object], most: int = 3) -> str:
    """The first few names, for a message of one line."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def printable(text: str) -> str:
    """A user's name for a class or a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def brief(error: BaseException) -> str:
    """Another library's error, for a message of one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


@contextmanager
def explained() -> Iterator[None]:
    """Around a command: ends the process with one line if the cause is not a defect of ours."""
    try:
        yield
    except UserError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        # By text, since safetensors and torch wrap these in exceptions of their own.
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            sys.exit("error: the disk is full; finished work is intact, so free some space and run the command again")
        if type(error).__name__ == "OutOfMemoryError":
            sys.exit(
                "error: the GPU is out of memory, even with smaller batches; free it, or lower an attack's `draws`"
            )
        if isinstance(error, OSError) and error.errno:
            sys.exit(f"error: {error}")
        raise
