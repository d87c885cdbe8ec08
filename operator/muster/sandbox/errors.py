"""The error that the sandbox reports to its user. It stands alone so that `muster` can import it cheaply."""


class SandboxError(Exception):
    """The sandbox cannot start or has broken. The message is for the user, and says what to do."""
