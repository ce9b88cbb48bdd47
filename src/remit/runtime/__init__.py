"""The agent loop, and the life cycle of a run.

`lifecycle/runs.py` starts, resumes and follows a run. `agent/loop.py` carries one delegation on
from its record, and sends every call through the gate.
"""
