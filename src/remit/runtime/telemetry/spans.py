"""A run's events as OpenTelemetry spans, in the GenAI semantic conventions.

No attribute holds text from a model, a tool or a task: not even an error's message.
"""

import os
from functools import cache

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider

from remit.core.messages import Reply, Usage
from remit.journal import events
from remit.journal.record import CallRecord, DelegationRecord, RunRecord
from remit.policy.builtins import BUILTINS
from remit.runtime.team import Team

Attributes = dict[str, str | int | float | list[str] | None]
_FINISHES = {
    "done": "stop",
    "refusal": "content_filter",
    "cut_off": "length",
    "context_full": "length",
}


def _provider() -> TracerProvider:
    given = trace.get_tracer_provider()
    return _own_provider() if isinstance(given, trace.ProxyTracerProvider) else given


@cache
def _own_provider() -> TracerProvider:
    """It is not made the global one. It sends what is left when the process exits."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk import trace as sdk
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes.get("service.name")).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "remit"}))
    provider = sdk.TracerProvider(resource=resource)
    # The default queue of 2,048 is less than one wide run makes between two exports.
    queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else 65_536
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=queue))
    return provider


class Spans:
    """The spans of one stretch of a run. After a resume, each opens again when it is needed."""

    def __init__(self, team: Team) -> None:
        self._tracer = _provider().get_tracer("remit")
        self._outer = context.get_current()
        self._fleet = team.fleet.name
        self._tools = {*BUILTINS, *(t for member in team.members.values() for t in member.offered)}
        self._open: dict[DelegationRecord | CallRecord, Span] = {}
        self._usage: dict[DelegationRecord, Usage] = {}

    def observe(self, record: RunRecord, event: events.Event) -> None:
        match event:
            case events.Delegated():
                self._span(record.delegations[event.id], event.at)
            case events.Replied():
                self._chat(record.delegations[event.id], event, event.reply)
            case events.Compacted():
                self._compacted(record.delegations[event.id], event)
            case events.Wasted():
                delegation = record.delegations[event.id]
                self._usage[delegation] = self._usage.get(delegation, Usage()) + event.usage
            case events.Returned():
                self._end(record.delegations[event.id], event.at)
            case events.Asked():
                span = self._span(record.calls[event.id], event.at)
                span.add_event("remit.approval.asked", timestamp=_nanoseconds(event.at))
            case events.Started():
                self._span(record.calls[event.id], event.at)
            case events.Ended():
                self._end(record.calls[event.id], event.at)

    def close(self) -> None:
        """End what waits or was cut short, children first."""
        for part in reversed(list(self._open)):
            self._end(part, None)

    def _span(self, part: DelegationRecord | CallRecord, at: float) -> Span:
        if part not in self._open:
            self._open[part] = (
                self._tool(part, at) if isinstance(part, CallRecord) else self._agent(part, at)
            )
        return self._open[part]

    def _agent(self, delegation: DelegationRecord, at: float) -> Span:
        call = delegation.began.call
        above = delegation.run.calls[call] if call else delegation.parent
        attributes: Attributes = {"remit.delegation.id": delegation.id}
        return self._start("invoke_agent", delegation.agent, delegation, above, at, attributes)

    def _tool(self, call: CallRecord, at: float) -> Span:
        # A name that the fleet does not know is the model's own text.
        name = call.call.tool if call.call.tool in self._tools else "_OTHER"
        attributes: Attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
        }
        return self._start("execute_tool", name, call.delegation, call.delegation, at, attributes)

    def _compacted(self, delegation: DelegationRecord, event: events.Compacted) -> None:
        span = self._span(delegation, event.at)
        span.add_event("remit.compacted", timestamp=_nanoseconds(event.at))
        if event.usage.tokens:
            self._chat(delegation, event, Reply(usage=event.usage))

    def _chat(
        self, delegation: DelegationRecord, event: events.Replied | events.Compacted, reply: Reply
    ) -> None:
        provider, _, model = event.model.removeprefix("pydantic-ai:").partition(":")
        model, usage = model or provider, reply.usage
        attributes: Attributes = {
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.response.finish_reasons": [_finish(reply)],
            **_spent(usage),
        }
        kind = SpanKind.INTERNAL if provider in ("local", "scripted") else SpanKind.CLIENT
        began = max(event.at - event.seconds, delegation.began.at)
        span = self._start("chat", model, delegation, delegation, began, attributes, kind)
        span.end(_nanoseconds(event.at))
        self._span(delegation, began).set_attribute("gen_ai.provider.name", provider)
        self._usage[delegation] = self._usage.get(delegation, Usage()) + usage

    def _start(
        self,
        operation: str,
        subject: str,
        delegation: DelegationRecord,
        above: DelegationRecord | CallRecord | None,
        at: float,
        attributes: Attributes,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        parent = trace.set_span_in_context(self._span(above, at)) if above else self._outer
        common: Attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.agent.name": delegation.agent,
            "remit.fleet": self._fleet,
            "remit.run.id": delegation.run.id,
        }
        given = {key: value for key, value in (common | attributes).items() if value is not None}
        name = f"{operation} {subject}"
        return self._tracer.start_span(name, parent, kind, given, start_time=_nanoseconds(at))

    def _end(self, part: DelegationRecord | CallRecord, at: float | None) -> None:
        span = self._open[part] if at is None else self._span(part, at)
        del self._open[part]
        attributes: Attributes = {"remit.status": part.status}
        if isinstance(part, CallRecord):
            attributes["remit.rule"] = part.rule
            attributes["remit.approval.id"] = part.asked.approval if part.asked else None
            attributes["remit.approval.by"] = part.answered.by if part.answered else None
        else:
            attributes |= _spent(self._usage.pop(part, Usage()))
            attributes["remit.denials"] = sum(call.status == "denied" for call in part.calls)
        if part.status not in ("done", "waiting", "running"):
            attributes["error.type"] = part.status
            span.set_status(StatusCode.ERROR)
        span.set_attributes({key: value for key, value in attributes.items() if value is not None})
        span.end(None if at is None else _nanoseconds(at))


def _spent(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cached,
        "remit.usage.dollars": usage.dollars,
    }


def _finish(reply: Reply) -> str:
    return "tool_call" if reply.calls else _FINISHES[reply.stop]


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
