"""A command line as data, which runs without a shell. `parsing.parse` makes one from text."""

from typing import Literal, NamedTuple

When = Literal["always", "success", "failure"]
Mode = Literal["read", "write", "append", "duplicate"]


class Redirect(NamedTuple):
    """Points `stream` (0, 1 or 2) at a file or, to `duplicate`, at the stream numbered `target`.

    A relative file starts from the folder in which the script starts, whatever `cd` has done.
    """

    stream: int
    mode: Mode
    target: str


class Plain(NamedTuple):
    """One program with its arguments. Each of `assignments` is a leading `NAME=value`."""

    argv: tuple[str, ...]
    redirects: tuple[Redirect, ...] = ()
    assignments: tuple[str, ...] = ()


class ScriptStep(NamedTuple):
    """A pipeline. `when` says how the last one that ran must have ended: `;`, `&&` or `||`."""

    pipeline: tuple[Plain, ...]
    when: When = "always"


class Script(NamedTuple):
    """Made of tuples, so `json.dumps(script)` works."""

    steps: tuple[ScriptStep, ...]

    @classmethod
    def of(cls, *argv: str) -> "Script":
        """The script that runs one program."""
        return cls((ScriptStep((Plain(argv),)),))

    @property
    def commands(self) -> list[Plain]:
        return [command for step in self.steps for command in step.pipeline]
