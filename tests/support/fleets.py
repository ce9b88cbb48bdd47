"""Whole runs in this process, on a scripted model."""

import remit
from remit.core.messages import CallResult
from remit.models.scripted import ScriptedModel
from support.files import agent_file, write_tree
from support.with_settings import open_journal


class Fixture:
    """A fleet in `folder/fleet` whose workspace is `folder/workspace`.

    `agents` maps a name to its frontmatter, `files` are more files of the fleet, and `workspace`
    holds the workspace's files.
    """

    def __init__(self, folder, agents, *, toml="", files=None, workspace=None):
        self.workspace = write_tree(folder / "workspace", workspace or {})
        tree = {f"agents/{name}.md": agent_file(**keys) for name, keys in agents.items()}
        tree["remit.toml"] = f'workspace = "../workspace"\n{toml}'
        self.path = write_tree(folder / "fleet", {**tree, **(files or {})})

    def run(self, scripts, task="Do it.", **options):
        """Run with `scripts` (see ScriptedModel), and keep the model, outcome and record."""
        self.model = ScriptedModel(scripts)
        return self._keep(remit.load(self.path).run_sync(task, model=self.model, **options))

    def resume(self):
        return self._keep(remit.load(self.path).resume_sync(self.outcome.run, model=self.model))

    def approve(self):
        """Approve all that waits, and resume."""
        for approval in self.outcome.approvals:
            remit.load(self.path).approve(approval.id, by="tester")
        return self.resume()

    def reject(self, reason=None):
        for approval in self.outcome.approvals:
            remit.load(self.path).reject(approval.id, reason=reason)
        return self.resume()

    def _keep(self, outcome):
        self.outcome = outcome
        with open_journal() as journal:
            self.record = journal.record(outcome.run)
        return outcome

    def calls(self, agent=None):
        """(tool, status) of each call in the journal."""
        found = self.record.calls.values()
        return [(c.call.tool, c.status) for c in found if agent in (None, c.delegation.agent)]

    def requests(self, agent):
        return [request for request in self.model.requests if request.agent == agent]

    def offered(self, agent):
        """The names of all tools that were ever in a request for `agent`."""
        return {spec.name for request in self.requests(agent) for spec in request.tools}

    def results(self, agent):
        """The texts of the results in the last request for `agent`."""
        return results_in(self.requests(agent)[-1])


def results_in(request):
    return [message.text for message in request.messages if isinstance(message, CallResult)]
