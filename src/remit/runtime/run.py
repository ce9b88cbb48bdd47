"""What the delegations of a live run share."""

from remit.gate.answers import Answers
from remit.gate.budget import Budget
from remit.gate.recorder import Recorder
from remit.runtime.options import Options
from remit.runtime.sites import Sites
from remit.runtime.team import Team


class Run:
    def __init__(self, team: Team, recorder: Recorder, options: Options) -> None:
        self.team = team
        self.recorder = recorder
        self.record = recorder.record
        self.write = recorder.write
        self.options = options
        self.answers = Answers(recorder, options.approver, options.notify)
        self.budget = Budget(team.fleet, recorder)
        self.sites = Sites(team, recorder)
