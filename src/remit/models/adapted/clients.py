"""Setting up Pydantic AI's adapter for a provider: its key, its address and its connections."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import httpx2
from pydantic_ai import exceptions, models, providers

from remit.core.errors import RemitError
from remit.core.text import closest
from remit.models.adapted.adapter import Adapter
from remit.models.hosted import http
from remit.models.hosted.endpoints import Endpoint, key_among
from remit.models.hosted.failures import Failures
from remit.models.targets import BUILT_IN, Target

# The SDKs insist on a key, and would otherwise look for one elsewhere.
_NO_KEY = "none"


def _provider_class(target: Target) -> type[providers.Provider[Any]]:
    """Imports the provider's SDK."""
    provider, model = target.adapter, target.model
    if provider == "claude-agent":
        raise RemitError(f"Claude Code is not used as a model; write anthropic:{model}")
    try:
        return providers.infer_provider_class(provider)
    except ImportError as error:
        raise RemitError(f"the provider '{provider}' needs another package: {error}") from None
    except (ValueError, exceptions.UserError):
        known = {name.partition(":")[0] for name in models.known_model_names() if ":" in name}
        meant = closest(provider, [*BUILT_IN, *sorted(known), "openrouter", "azure"])
        fix = f"did you mean '{meant}:{model}'?" if meant else f"use {', '.join(BUILT_IN)}"
        rest = "" if meant else " or one that Pydantic AI knows"
        raise RemitError(f"unknown model provider '{provider}'; {fix}{rest}") from None


def connect(target: Target, environment: Mapping[str, str]) -> Adapter:
    """Opens no connection yet. Raises RemitError if a setting is missing."""
    kind, endpoint = _provider_class(target), target.endpoint
    connections: httpx2.AsyncClient | None
    if endpoint:
        failures = Failures.at(target.name, endpoint)
    else:
        variable, key = key_among(kind.credential_env_vars, environment)
        place = variable or f"the key for {target.provider}"
        failures = Failures(target.name, target.provider, place, "its address", key)
    try:
        if endpoint:
            connections = _connections(target, str(endpoint), environment)
            provider = _at(endpoint, kind, connections)
        else:
            provider, connections = _at_its_own(target, kind, failures.key, environment)
        model = models.infer_model(f"{target.adapter}:{target.model}", lambda _: provider)
    except Exception as error:  # Each provider's SDK has its own errors for a missing setting.
        raise RemitError(f"{target.name}: {failures.quote(str(error))}") from None
    return Adapter(target, model, failures, connections)


def _at_its_own(
    target: Target, kind: Any, key: str, environment: Mapping[str, str]
) -> tuple[Any, httpx2.AsyncClient | None]:
    """The provider at the address that its adapter knows, and the connections if they are Remit's.

    A few SDKs have a kind of connection of their own, and find the machine's proxy themselves.
    """
    takes = inspect.signature(kind).parameters
    if "/" in target.adapter:
        return providers.infer_provider(target.adapter), None
    options = {"api_key": key} if key and "api_key" in takes else {}
    provider = kind(**options)
    if "http_client" not in takes or not ("openai_client" in takes or target.adapter == "google"):
        return provider, None
    connections = _connections(target, provider.base_url, environment)
    if "openai_client" in takes:
        withhold = partial(_withhold, _meant_for_openai(environment), provider.client.api_key)
        connections.event_hooks["request"].append(withhold)
    return kind(**options, http_client=connections), connections


def _meant_for_openai(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """The headers that OpenAI's SDK takes from the environment, whichever provider it calls."""
    lines = environment.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    lines.append(f"OpenAI-Organization: {environment.get('OPENAI_ORG_ID', '')}")
    lines.append(f"OpenAI-Project: {environment.get('OPENAI_PROJECT_ID', '')}")
    pairs = (line.partition(":") for line in lines)
    return [(name.strip(), value.strip()) for name, _, value in pairs]


async def _withhold(headers: list[tuple[str, str]], key: str, request: httpx2.Request) -> None:
    """Take `headers` out of a request. One of them may have displaced the provider's own `key`."""
    for name, value in headers:
        if request.headers.get(name) == value:
            del request.headers[name]
            if name.lower() == "authorization":
                request.headers[name] = f"Bearer {key}"


def _at(endpoint: Endpoint, kind: Any, connections: httpx2.AsyncClient) -> Any:
    """The provider of the class `kind`, at the address that the user gave."""
    url, takes = endpoint.url._replace(query="", fragment=""), inspect.signature(kind).parameters
    options: dict[str, Any] = {
        "http_client": connections,
        "timeout": connections.timeout,
        "default_query": dict(parse_qsl(endpoint.url.query)),
        "max_retries": 0,
    }
    key = endpoint.key or _NO_KEY
    if "openai_client" in takes:
        from openai import AsyncOpenAI

        return kind(openai_client=AsyncOpenAI(api_key=key, base_url=url.geturl(), **options))
    if "anthropic_client" in takes:
        from anthropic import AsyncAnthropic

        # OPENAI_BASE_URL ends with the version, which this SDK adds itself.
        base = url._replace(path=url.path.rstrip("/").removesuffix("/v1")).geturl()
        options["auth_token" if endpoint.key_variable.endswith("_TOKEN") else "api_key"] = key
        return kind(anthropic_client=AsyncAnthropic(base_url=base, **options))
    # Gemini's own API is at the root of the host that serves its copy of OpenAI's.
    return kind(api_key=key, base_url=str(endpoint), http_client=connections)


def _connections(target: Target, url: str, environment: Mapping[str, str]) -> httpx2.AsyncClient:
    """On aiohttp, whose pool stays quick with thousands of requests in flight."""
    client: Any
    if target.adapter == "anthropic":
        from anthropic import DefaultAioHttpClient as client
    else:
        from openai import DefaultAioHttpClient as client
    proxy, context = http.way_out(url, environment)
    made: httpx2.AsyncClient = client(
        limits=httpx2.Limits(max_connections=http.room_for_connections()),
        timeout=httpx2.Timeout(http.SILENCE_SECONDS, connect=http.CONNECT_SECONDS, pool=None),
        follow_redirects=False,
        trust_env=False,
        proxy=proxy,
        verify=context or True,
    )
    return made
