"""The one exception that reaches users as a line of text instead of a traceback."""


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the fix, on one line."""
