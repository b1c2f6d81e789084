"""How a command ends when it can't go on."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

from fer_core.errors import UserError
from fer_core.runtime.environment import restore_user_home


@contextlib.contextmanager
def as_program() -> Iterator[None]:
    """A mistake in the input, or a fault of the machine, is a message and a non-zero exit. A bug is a traceback."""
    restore_user_home()
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        from fer_core.console import say

        cause = getattr(error, "cause", error)  # an error from a Ray worker wraps the real one
        is_full = getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        advice = "The disk is full. Free some space (`fer cache --clear` may help), and run the same command again."
        say(f"Error: {advice if is_full else cause}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
