"""The Bash tool. A scoped grant runs argument vectors; only an unscoped one reaches a shell."""

import os
import sys
from collections.abc import Sequence
from functools import partial

from remit.core.messages import ToolSpec
from remit.core.text import encodable
from remit.core.values import JsonObject
from remit.egress.credentials import placeholder_for
from remit.fs.links import normal
from remit.policy import parsing, syntax
from remit.policy.actions import Access, Action, Command, Shell
from remit.policy.builtins import BASH, WRITERS
from remit.policy.grant import Grant
from remit.policy.patterns import below
from remit.policy.shell import Plain, Redirect, Script, ScriptStep
from remit.policy.verdicts import Verdict
from remit.sandbox.inside.script import CANNOT_RUN, NOT_FOUND
from remit.tools import jobs
from remit.tools.arguments import mended
from remit.tools.files.resolve import accesses
from remit.tools.programs import with_consent
from remit.tools.tool import Held, Permit, Plan, Result, Site, ToolError
from remit.workspace.sandboxes import noted

# Linux takes at most 128 KiB in one argument, which is how a shell gets its text.
LONGEST_COMMAND = 100_000
DEFAULT_SECONDS, MOST_SECONDS = 120, 600
_ELSEWHERE = (
    " Commands work on a copy at another path, though output shows the real one. So $PWD, and any "
    "program's current folder, is not the workspace's path: never match, store or hash it."
)
_WITHOUT_ENV_FILE = (
    " The project has a .env file that is hidden, so programs run without its settings, and may "
    "use another database or service than the user's with no error. If that bears on your task, "
    "say so in your answer."
)
# The description is fixed when a chat starts, so this also covers a .env file that is made later.
_WITHOUT_SETTINGS = (
    " Programs run without the user's shell variables, any hidden .env file and some package "
    "settings{}. So they may act otherwise than the user's, with no error. If that bears on your "
    "task, say so in your answer."
)
_APART = (
    " $HOME is temporary: what you install or set there never reaches the user. The user's "
    "processes and file locks may not show."
)

_PARAMETERS = {
    "type": "object",
    "properties": {
        "command": {"type": "string"},
        "timeout": {
            "type": "number",
            "exclusiveMinimum": 0,
            "description": f"Seconds: {DEFAULT_SECONDS} by default, {MOST_SECONDS} at most",
        },
        "description": {"type": "string"},
        "run_in_background": {
            "type": "boolean",
            "description": "Start a job, such as a server, that goes on after this call",
        },
    },
    "required": ["command"],
    "additionalProperties": False,
}


class Bash:
    def __init__(
        self,
        grant: Grant,
        *,
        is_relocated: bool = False,
        misses_env_file: bool = False,
        withheld: Sequence[str] = (),
    ) -> None:
        scopes = [rule.scope for rule in grant.rules_for(BASH)]
        self._has_shell = None in scopes
        self._is_watched = any(r.tool == BASH and r.scope for r in (*grant.deny, *grant.ask))
        # Claude Code's settings can have the rule `Bash(run_in_background:true)`.
        bans = (r.scope or "" for r in (*grant.deny, *grant.ask) if r.tool == BASH)
        named = (ban.split() for ban in bans if ban.startswith("run_in_background"))
        self._against_jobs = [Command(tuple(words)) for words in named if "false" not in words[-1]]
        differences = _ELSEWHERE * is_relocated + _WITHOUT_ENV_FILE * misses_env_file
        if not grant.sandbox.off:
            among = f", among them: {', '.join(withheld)}" if withheld else ""
            differences += _APART + _WITHOUT_SETTINGS.format(among)
        self.spec = ToolSpec(BASH, _description(grant, scopes) + differences, _PARAMETERS)

    def normalised(self, arguments: JsonObject) -> JsonObject:
        return mended(arguments, self.spec, {})

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        text = _checked(arguments["command"])
        seconds = min(arguments.get("timeout", DEFAULT_SECONDS), MOST_SECONDS)
        if control := jobs.plan_control(text, seconds, site):
            return control
        script, actions = self._in_shell(text) if self._has_shell else _without_shell(text, site)
        plan = Plan(actions, partial(_run, script, text, actions, seconds, site))
        if arguments.get("run_in_background"):
            plan = Plan([*actions, *self._against_jobs], partial(_start_job, script, text, site))
        return plan if self._has_shell else await with_consent(plan, site)

    def _in_shell(self, text: str) -> tuple[Script, list[Action]]:
        found = _commands_in(text) if self._is_watched else []
        return Script.of("bash", "-c", "--", text), [*map(Command, found), Shell("a shell")]


def _commands_in(text: str) -> list[tuple[str, ...]]:
    exact = parsing.parse(text)
    plain = exact.commands if isinstance(exact, Script) else []
    return [each.assignments + each.argv for each in plain] or syntax.commands_in(text)


def _description(grant: Grant, scopes: list[str | None]) -> str:
    if None in scopes:
        text = "Run a bash command. Each call starts a new shell in the workspace, with no input."
    else:
        allowed = "; ".join(dict.fromkeys(scope.replace(":*", " *") for scope in scopes if scope))
        text = (
            f"Run a command in the workspace. Allowed, where * is anything: {allowed}. "
            "There is no shell: quotes, |, && and ; work, but not variables, globs or $(...)."
        )
    text += " What it starts ends with it, unless you use run_in_background."
    if grant.sandbox.off:
        return text
    return f"{text} {_files(grant)} {_network(grant)}"


def _network(grant: Grant) -> str:
    routes = ", ".join(grant.sandbox.network)
    text = f"Network: {routes}." if routes else "No network, but for your own servers on localhost."
    if sys.platform == "darwin":
        text = f"Network: {routes or 'none'}. Nothing can listen on a port, so no server can start."
    for name in dict.fromkeys(filter(None, (route.credential for route in grant.sandbox.routes))):
        text += (
            f" ${name} is {placeholder_for(name)}; in a login header, that becomes the real value."
        )
    return text


def _files(grant: Grant) -> str:
    if not grant.rules_for(*WRITERS):
        return "Secrets are hidden. Changes to files are thrown away, except in $TMPDIR."
    return (
        "Secrets are hidden. Changes to files are applied when it ends, if you may write them; "
        "use $TMPDIR for temporary ones."
    )


def _checked(text: str) -> str:
    if not text.strip():
        raise ToolError("the command is empty")
    if "\0" in text or encodable(text) != text:
        raise ToolError("the command holds a NUL character or a lone surrogate; take it out")
    if len(text.encode()) > LONGEST_COMMAND:
        raise ToolError(f"the command is longer than {LONGEST_COMMAND:,} bytes; split it up")
    return text


def _without_shell(text: str, site: Site) -> tuple[Script, list[Action]]:
    parsed = parsing.parse(text, site.sandbox.temp if "TMPDIR" in text else None)
    if isinstance(parsed, Shell):
        return Script(()), [parsed]
    planner = _Planner(site)
    script = Script(tuple(map(planner.step, parsed.steps)))
    if not planner.actions:
        raise ToolError("there is nothing to run; each call starts in the workspace")
    if planner.problem and site.policy.decide(planner.actions).verdict is not Verdict.DENY:
        raise ToolError(planner.problem)
    return script, planner.actions


class _Planner:
    """Collects a script's actions, and pins each redirect to the path that is judged."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._places = site.policy.places
        # Where the next command runs, from the workspace. None after a `cd` that may be skipped.
        self._folder: str | None = ""
        self._holds_only_on_success = False
        self.actions: list[Action] = []
        self.problem: str | None = None

    def step(self, step: ScriptStep) -> ScriptStep:
        if step.when != "success" and self._holds_only_on_success:
            self._folder = None
        match step.pipeline:
            case (Plain(("cd", target)),):
                return step._replace(pipeline=(self._change_folder(target, step),))
        return step._replace(pipeline=tuple(map(self._command, step.pipeline)))

    def _change_folder(self, target: str, step: ScriptStep) -> Plain:
        # Models like to start with this. Any other `cd` changes what `./x` names, so needs a rule.
        if self._folder == "" and target.removesuffix("/") in (".", self._places.workspace):
            return Plain(("cd", "."))
        self.actions.append(Command(("cd", target)))
        if self._folder == "":
            target = self._relative(target)
        known = self._folder is not None and step.when != "failure"
        self._folder = os.path.join(self._folder or "", target) if known else None
        self._holds_only_on_success |= step.when == "success"
        return Plain(("cd", target))

    def _command(self, command: Plain) -> Plain:
        self.actions.append(Command(command.assignments + command.argv))
        return command._replace(redirects=tuple(map(self._redirect, command.redirects)))

    def _redirect(self, redirect: Redirect) -> Redirect:
        if redirect.mode == "duplicate" or redirect.target == os.devnull:
            return redirect
        if self._folder is None and not os.path.isabs(redirect.target):
            self.problem = "a 'cd' before a redirect may be skipped; put the 'cd' first"
            return redirect
        path = normal(os.path.join(self._places.workspace, self._folder or "", redirect.target))
        if not self._is_temporary(path):
            self.actions += self._accesses(redirect, path)
        return redirect._replace(target=self._relative(path))

    def _relative(self, path: str) -> str:
        """From the workspace, a path also leads to the right place in a copy."""
        names = below(path, self._places.workspace)
        return path if names is None else "/".join([".", *names])

    def _is_temporary(self, path: str) -> bool:
        return bool(below(os.path.realpath(path), os.path.realpath(self._site.sandbox.temp)))

    def _accesses(self, redirect: Redirect, path: str) -> list[Access]:
        policy = self._site.policy
        tools = [BASH] if redirect.mode == "read" else WRITERS
        choices = [accesses(tool, path, self._places) for tool in tools]
        held = [found for found in choices if policy.grant.holds(found[0].tool)]
        chosen = min(held or choices, key=lambda found: policy.decide(found).verdict)
        if policy.grant.sandbox.off or policy.decide(chosen).verdict is not Verdict.ASK:
            return chosen
        if redirect.mode != "read":
            return []  # The change waits for approval afterwards, when it can be shown.
        if not all(policy.paths(BASH).allows(each.path) for each in chosen):
            self.problem = "commands cannot see a file that needs approval; use Read"
        return chosen


async def _start_job(script: Script, command: str, site: Site, permit: Permit) -> Result:
    async with site.sandbox.network.ledger.reporting(permit.report):
        job = await site.sandbox.start_job(script, command, permit.call_id)
    told = f"job {job.number} has started; {jobs.HOW.format(job.number)}"
    if not site.policy.grant.sandbox.off:
        # Otherwise a model tells the user to open a server that the user cannot reach.
        told += ". Its ports are for your own commands, not for the user"
    return Result(f"[{told}]")


async def _run(
    script: Script, command: str, actions: list[Action], seconds: float, site: Site, permit: Permit
) -> Result:
    async with site.sandbox.network.ledger.reporting(permit.report):
        ran = await site.sandbox.run(script, timeout=seconds, call_id=permit.call_id)
    output, code, stopped, (changed, notes, waits, refused, landed, git_failed, dropped, *_) = ran
    output, held = noted(output, jobs.notes_on(command, site)), None
    if waits:
        commands = [list(action.argv) for action in actions if isinstance(action, Command)]
        if not commands:
            # No rule watches this shell's commands, but a ceiling may gain one while they wait.
            commands = [*map(list, _commands_in(command))]
        held = Held(waits[1], {"name": waits[0], "commands": commands})
    if code == 0 and not stopped:
        # A command that said nothing, and whose changes were all dropped, has done nothing.
        ok = not (git_failed or (refused and output == noted("", notes)))
        return Result(
            output or "[no output]",
            ok,
            changed,
            held=held,
            exit_code=int(not ok or refused or dropped),
            **landed._asdict(),
        )
    ending = f"[stopped: {stopped}]" if stopped else f"[exit code {code}]"
    # A failing test run is evidence. A command that never started, or was cut short, is not.
    ok = not stopped and code not in (CANNOT_RUN, NOT_FOUND)
    text = output.removesuffix("\n") + "\n" * bool(output) + ending
    return Result(text, ok, changed, held=held, exit_code=code, **landed._asdict())
