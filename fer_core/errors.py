"""The error that users see as a message instead of a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A problem that the user can mend. The message says what is wrong and how."""


def not_one_of(what: str, given: object, choices: Iterable[object]) -> UserError:
    """The error for a name that isn't among `choices`, with the nearest choice as a hint."""
    names = [str(choice) for choice in choices]
    near = difflib.get_close_matches(str(given), names, n=1)
    hint = f" Did you mean {near[0]}?" if near else ""
    return UserError(f"{what} can't be {given!r}.{hint} Choose from: {', '.join(names) or '(nothing)'}.")
