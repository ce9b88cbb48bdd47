"""Switching tracing on. Unless REMIT_OTEL is 1, nothing of OpenTelemetry is imported."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from remit.runtime.options import Options
from remit.runtime.team import Team


@contextmanager
def traced(options: Options, team: Team) -> Iterator[Options]:
    """`options`, with an observer that makes spans. A run goes on without them if it must."""
    spans = None
    if team.settings.traces:
        try:
            from remit.runtime.telemetry.spans import Spans

            spans = Spans(team)
        except ImportError:
            options.notify("warning: REMIT_OTEL is set, but the extra remit[otel] is not installed")
        except Exception as error:
            options.notify(
                f"warning: no tracing; check the OTEL_ variables ({type(error).__name__})"
            )
    try:
        yield replace(options, observers=(*options.observers, spans.observe)) if spans else options
    finally:
        if spans:
            spans.close()
