"""The `fleet` fixture: the real fleet, gate and sandbox, on a scratch workspace."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from remit.core.settings import Settings, read_settings
from remit.core.values import Json
from remit.fleet.layout import CONFIG
from remit.fleet.load import load_fleet
from remit.fleet.values import Fleet
from remit.journal.journal import Journal, open_journal
from remit.journal.spending import copy_spending
from remit.models.model import Model
from remit.models.scripted import ScriptedModel
from remit.runtime.lifecycle.requests import request_for
from remit.runtime.options import Options
from remit.testing import names
from remit.testing.bodies import Bodies
from remit.testing.names import EvalError
from remit.testing.recordings import Recording, ReplayModel
from remit.testing.runs import EvalRun
from remit.testing.scratch import Scratch, scratch_folder

__tracebackhide__ = True
NEEDS_MODEL = "needs a real model: remit eval --model SPEC, or pytest --remit-model SPEC"
PASS_RATE = "pass_rate"
_RUN_ID = re.compile(r"r[0-9a-f]+")


@dataclass(frozen=True)
class EvalSetting:
    """`folder` holds the eval file. `outside` names the user's own journal."""

    fleet: Fleet
    folder: Path
    model: str | None
    properties: list[tuple[str, object]]
    outside: Settings

    @classmethod
    def of(
        cls, file: Path, model: str | None, properties: list[tuple[str, object]]
    ) -> "EvalSetting":
        return cls(load_fleet(_fleet_above(file)), file.parent, model, properties, read_settings())


def _fleet_above(file: Path) -> Path:
    # The folder that holds evals/ comes first, since sample data in there may look like a fleet.
    for folder in file.parents:
        if folder.name == "evals":
            return folder.parent
    for folder in file.parents:
        if any((folder / mark).exists() for mark in (CONFIG, "agents", ".claude/agents")):
            return folder
    raise EvalError(f"{file}: there is no fleet above this file; move it to FLEET/evals/")


@contextmanager
def opened(setting: EvalSetting) -> Iterator["EvalFleet"]:
    with (
        scratch_folder() as scratch,
        open_journal(read_settings()) as journal,
        ExitStack() as stack,
    ):
        if setting.model and any(ceiling.dollars_per_day for ceiling in setting.fleet.ceilings):
            # The eval has a journal of its own, but what a real model costs counts in the user's.
            users = stack.enter_context(open_journal(setting.outside)).database
            copy_spending(users, journal.database)
            stack.callback(copy_spending, journal.database, users)
        yield EvalFleet(setting, scratch, journal)


class EvalFleet:
    """The runs of one eval share its workspace, its journal and the tools' state folder."""

    def __init__(self, setting: EvalSetting, scratch: Scratch, journal: Journal) -> None:
        self._setting, self._scratch, self._journal = setting, scratch, journal
        self._fleet = setting.fleet
        self._tools = names.tools_in(setting.fleet)

    def __repr__(self) -> str:
        return f"<fleet {self._fleet.name}>"

    @property
    def workspace(self) -> Path:
        """A copy of the workspace that remit.toml names, or an empty folder if it names none."""
        if self._fleet.workspace:
            self._scratch.copy(self._fleet.workspace)
        folder = self._scratch.workspace(self._fleet)
        folder.mkdir(exist_ok=True)
        return folder

    def write(self, files: Mapping[str, str], /) -> None:
        """Put text files into `workspace`."""
        for name, text in files.items():
            path = (self.workspace / name).resolve()
            if not path.is_relative_to(self.workspace):
                raise EvalError(f"'{name}' is outside the scratch workspace; use a relative path")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")

    def run(
        self,
        task: Json,
        *,
        model: Model | None = None,
        agent: str | None = None,
        tools: Mapping[str, object] | None = None,
        real: Collection[str] = (),
        workspace: str | os.PathLike[str] | None = None,
    ) -> EvalRun:
        """Run `task` until it is over or waits. Without `model`, use the real one, or skip.

        `tools` replaces bodies behind the gate, each with a function or a result. Only the tools
        in `real` can send. `workspace` is a folder to work on as it is, with no copy.
        """
        if isinstance(model, str):
            raise EvalError(f"an eval names no real model; leave it out, and pass --model {model}")
        real = [real] if isinstance(real, str) else real
        for name in (*(tools or ()), *real):
            self._require_tool(name)
        scripted = model.agents if isinstance(model, ScriptedModel) else ()
        for name in (*scripted, *([] if agent is None else [agent])):
            names.require(name, self._fleet.agents, "agent")
        chosen = model or self._setting.model or pytest.skip(NEEDS_MODEL)
        folder, fleet = self._folder(workspace), self._scratch.moved(self._fleet)
        request = request_for(
            self._journal, fleet, task, agent=agent, workspace=folder, model=chosen
        )
        for below in self._fleet.reachable(request.agent):
            if below.workspace:
                self._scratch.copy(below.workspace)
        bodies = Bodies(tools or {}, real)
        options = Options(chosen, announces=(), wrap=bodies.wrap)
        run = EvalRun(self._journal, fleet, request, options, bodies, self._setting.folder)
        for name in tools or ():
            names.require(name, [*self._tools, *bodies.specs], "tool")
        return run

    def replay(
        self,
        recording: str | os.PathLike[str],
        /,
        *,
        tools: Mapping[str, object] | None = None,
        real: Collection[str] = (),
        workspace: str | os.PathLike[str] | None = None,
    ) -> EvalRun:
        """Play the model's turns again, from a file of `run.save` or a run in your journal."""
        found = self._recording(recording).moved(self._folder(workspace))
        root, model = found.parts[0], ReplayModel(found)
        return self.run(
            root.brief, model=model, agent=root.agent, tools=tools, real=real, workspace=workspace
        )

    def repeat(
        self, trial: Callable[["EvalFleet"], object], /, *, times: int, at_least: float = 1.0
    ) -> float:
        """Give `trial` a fresh fleet `times` over, and return the share that passed."""
        if times < 1 or not 0 <= at_least <= 1:
            raise EvalError("repeat takes times of 1 or more, and at_least from 0 to 1")
        if inspect.iscoroutinefunction(trial):
            raise EvalError("a trial is a plain function; take `async` away")
        failures = []
        for _ in range(times):
            with opened(self._setting) as fresh:
                try:
                    if (returned := trial(fresh)) is not None and not returned:
                        failures.append(f"the trial returned {returned!r}")
                except (AssertionError, pytest.fail.Exception) as error:
                    failures.append(str(error))
        passed = times - len(failures)
        self._setting.properties.append((PASS_RATE, f"{passed}/{times}"))
        if passed / times < at_least:
            raise AssertionError(
                f"expected a pass rate of at least {at_least:.0%}; {passed} of {times} passed\n"
                f"The first failure: {failures[0]}"
            )
        return passed / times

    def _require_tool(self, name: str) -> None:
        """Refuse an unknown tool. Of an MCP tool, only the server can be checked this early."""
        server = "__".join(name.split("__")[:2]) if name.startswith("mcp__") else name
        if name.startswith("mcp__") and name == server:
            raise EvalError(f"'{name}' is a whole server; name each tool, as {name}__TOOL")
        names.require(server, self._tools, "tool")

    def _folder(self, workspace: str | os.PathLike[str] | None) -> Path:
        return self.workspace if workspace is None else (self._setting.folder / workspace).resolve()

    def _recording(self, name: str | os.PathLike[str]) -> Recording:
        path = self._setting.folder / name
        if path.exists() or not _RUN_ID.fullmatch(str(name)):
            return Recording.read(path)
        with open_journal(self._setting.outside) as journal:
            return Recording.of(journal.record(journal.runs.get(str(name)).id))
