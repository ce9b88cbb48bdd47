"""How often Python looks for cycles of garbage, in a process that is Remit's own."""

import atexit
import gc
import sys

# At Python's own 700, a fifth of a run goes on walking modules and records that stay alive.
_NEW_OBJECTS_A_COLLECTION = 50_000


def collect_seldom() -> None:
    gc.set_threshold(_NEW_OBJECTS_A_COLLECTION, 20)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    """It takes half a second once an SDK is loaded. A fleet's own code may rely on it, though."""
    if "remit.tools.python.importer" not in sys.modules:
        gc.freeze()
