"""From the name of a model, such as `ollama:qwen3,effort=low`, to who serves it, and where."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from remit.core.errors import RemitError
from remit.core.messages import EFFORTS, Effort
from remit.core.text import closest, one_line
from remit.models.hosted.endpoints import Endpoint, ollama_endpoint, provider_endpoint

RESPONSES = "openai-responses"
BUILT_IN = ("local", "openai", RESPONSES, "anthropic", "ollama")
_FORCED = "pydantic-ai"
_FORMS = "local, local:REPO, openai:NAME, anthropic:NAME, ollama:NAME or PROVIDER:NAME"
_WINDOW = re.compile(r"(\d{1,9})\s*(k?)", re.ASCII)
_SMALLEST_WINDOW = 512
# The adapter for each host that OPENAI_BASE_URL may name. A plain install has what these need.
ADAPTERS_BY_HOST = {
    "api.openai.com": RESPONSES,
    "*.api.openai.com": RESPONSES,
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "google",
    "openrouter.ai": "openrouter",
    "*.openrouter.ai": "openrouter",
    "*.openai.azure.com": "azure",
    "*.cognitiveservices.azure.com": "azure",
    "*.services.ai.azure.com": "azure",
    "ai-gateway.vercel.sh": "vercel",
    "api.cerebras.ai": "cerebras",
    "api.deepseek.com": "deepseek",
    "api.fireworks.ai": "fireworks",
    "api.moonshot.ai": "moonshotai",
    "api.moonshot.cn": "moonshotai",
    "api.sambanova.ai": "sambanova",
    "api.studio.nebius.com": "nebius",
    "api.together.xyz": "together",
    "api.z.ai": "zai",
    "dashscope*.aliyuncs.com": "alibaba",
}
# At Azure, these take tools while they reason only over Responses.
_OPENAI_REASONS = re.compile(r"gpt-[5-9]|o\d|codex", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Target:
    """A model as the user named it. `window` overrides what the provider says.

    `adapter` is Pydantic AI's name for the provider, and empty if Remit speaks to the server
    itself. `endpoint` is None for the embedded model, and where only the adapter knows the address.
    """

    provider: str
    model: str
    adapter: str = ""
    endpoint: Endpoint | None = None
    window: int | None = None
    effort: Effort | None = None

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}" if self.model else self.provider

    def over_responses(self) -> "Target | None":
        """The same model over Responses, if it is now asked over Chat Completions."""
        others = {("openai", ""): RESPONSES, ("openai", "azure"): "azure-responses"}
        others["azure", "azure"] = "azure-responses"
        other = others.get((self.provider, self.adapter))
        return replace(self, adapter=other) if other else None


def resolve(written: str, environment: Mapping[str, str]) -> Target:
    """Every name of a model passes through here. It needs no key, and loads no adapter."""
    spec, options = _without_options(written)
    provider, model, forced = _parse(spec)
    endpoint, adapter = None, provider if forced or provider not in BUILT_IN else ""
    if provider in ("openai", RESPONSES, "openai-chat"):
        endpoint = provider_endpoint("openai", environment)
        adapter = adapter or _adapter_at(endpoint, responses=provider == RESPONSES)
    elif provider == "anthropic":
        endpoint, adapter = provider_endpoint("anthropic", environment), provider
    elif provider == "ollama" and not forced:
        endpoint = ollama_endpoint(environment)
    # Azure's older addresses, one for each deployment, serve Chat Completions alone.
    for_a_deployment = endpoint and "/deployments/" in endpoint.url.path
    if adapter == "azure" and _OPENAI_REASONS.match(model) and not for_a_deployment:
        adapter = "azure-responses"
    return Target(provider, model, adapter, endpoint, **options)


def _adapter_at(endpoint: Endpoint, *, responses: bool) -> str:
    host = (endpoint.url.hostname or "").rstrip(".")
    known = next((a for hosts, a in ADAPTERS_BY_HOST.items() if fnmatchcase(host, hosts)), "")
    if responses:
        return "azure-responses" if known == "azure" else RESPONSES
    return known


def _parse(spec: str) -> tuple[str, str, bool]:
    """The provider, the model, and whether the name asks for Pydantic AI's adapter."""
    provider, model = _split(spec)
    if forced := provider == _FORCED:
        provider, model = _split(model)
    embedded = provider == "local" and not forced and (model or ":" not in spec)
    if embedded or (provider and model and spec.strip().isprintable()):
        return provider, model, forced
    if forced:
        fix = f"write {_FORCED}:PROVIDER:NAME"
    elif meant := closest(provider, BUILT_IN):
        fix = f"did you mean '{meant if meant == 'local' else meant + ':NAME'}'?"
    else:
        fix = f"write {_FORMS}"
    raise RemitError(f"'{one_line(spec)}' does not name a model; {fix}")


def _split(spec: str) -> tuple[str, str]:
    provider, _, model = spec.partition(":")
    return provider.strip().lower(), model.strip()


def _without_options(written: str) -> tuple[str, dict[str, Any]]:
    spec, *parts = written.split(",")
    given = []
    while parts and "=" in parts[-1]:
        given.append([side.strip().lower() for side in parts.pop().split("=", 1)])
    spec = ",".join([spec, *parts])
    options: dict[str, Any] = {}
    for key, value in given:
        read = _tokens(value) if key == "window" else key == "effort" and value in EFFORTS and value
        if not read or key in options:
            raise RemitError(
                f"'{one_line(written)}' has an option that is not understood; give the context "
                f"window in tokens ({_SMALLEST_WINDOW} or more), the effort ({', '.join(EFFORTS)}) "
                f"or both, once each: {one_line(spec)},window=32000,effort=high"
            )
        options[key] = read
    return spec, options


def _tokens(value: str) -> int | None:
    match = _WINDOW.fullmatch(value)
    tokens = int(match[1]) * (1000 if match[2] else 1) if match else 0
    return tokens if tokens >= _SMALLEST_WINDOW else None
