"""Prices and context windows, from the list that ships with genai-prices. Nothing is fetched."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from remit.core.messages import Usage
from remit.models.targets import Target

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@dataclass(frozen=True, slots=True)
class Rate:
    """Dollars for a million tokens. A tier covers a whole turn whose prompt is past its start."""

    base: float = 0
    tiers: tuple[tuple[int, float], ...] = ()

    def at(self, prompt: int) -> float:
        return next((rate for start, rate in reversed(self.tiers) if prompt > start), self.base)

    def doubled(self) -> "Rate":
        return Rate(2 * self.base, tuple((start, 2 * rate) for start, rate in self.tiers))


@dataclass(frozen=True, slots=True)
class Price:
    """Resolved once for each model: the library's own sum is too slow to make every turn."""

    input: Rate = Rate()
    output: Rate = Rate()
    cache_read: Rate = Rate()
    cache_write: Rate = Rate()
    cache_write_for_an_hour: Rate = Rate()
    request: float = 0

    def dollars(self, usage: Usage, written: int = 0, for_an_hour: bool = False) -> float:
        """`written` counts the prompt tokens that went into the cache."""
        prompt = usage.input
        written = min(written, prompt - usage.cached)
        write = self.cache_write_for_an_hour if for_an_hour else self.cache_write
        millionths = (
            (prompt - usage.cached - written) * self.input.at(prompt)
            + usage.cached * self.cache_read.at(prompt)
            + written * write.at(prompt)
            + usage.output * self.output.at(prompt)
        )
        return millionths / 1e6 + self.request


# A price that rises for prompts shorter than this leaves no room to work below it.
_LEAST_CHEAP_WINDOW = 100_000


def find_price(target: Target) -> Price | None:
    """Today's price: that of the provider whose address it is at, if known, else its provider's."""
    if _is_own(target):
        return Price()
    listed = _listed(target)
    if listed is None:
        return None
    prices = listed.get_prices(datetime.now(UTC))
    if prices.input_mtok is None and prices.output_mtok is None and any(vars(prices).values()):
        return None  # It is priced by something other than tokens.
    prompt = _rate(prices.input_mtok, Rate())
    return Price(
        prompt,
        _rate(prices.output_mtok, Rate()),
        _rate(prices.cache_read_mtok, prompt),
        _rate(prices.cache_write_mtok, prompt),
        _rate(prices.cache_write_1h_mtok, prompt.doubled()),
        _rate(prices.requests_kcount, Rate()).base / 1000,
    )


def find_window(target: Target) -> int | None:
    """The context window, or as much of it as can be filled before the price of a turn rises."""
    if _is_own(target) or not (listed := _listed(target)):
        return None
    rises = (start for start, _ in (find_price(target) or Price()).input.tiers)
    limits = [listed.context_window, *(n for n in rises if n >= _LEAST_CHEAP_WINDOW)]
    return min(filter(None, limits), default=None)


def _is_own(target: Target) -> bool:
    return target.provider in ("local", "ollama") and not target.adapter


def _listed(target: Target) -> "ModelInfo | None":
    provider = (target.adapter or target.provider).removesuffix("-responses").removesuffix("-chat")
    if not target.adapter and target.model.lower().startswith("claude"):
        provider = "anthropic"  # It is behind a gateway that speaks OpenAI's format.
    return _entry(provider, target.model, target.endpoint and target.endpoint.join(""))


@lru_cache(maxsize=256)
def _entry(provider: str, model: str, url: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    if url:
        with suppress(LookupError):
            provider = snapshot.find_provider(None, None, url).id
    try:
        return snapshot.find_provider_model(model, None, provider, None)[1]
    except LookupError:
        return None


def _rate(listed: Any, otherwise: Rate) -> Rate:
    if listed is None:
        return otherwise
    if hasattr(listed, "tiers"):
        return Rate(float(listed.base), tuple((t.start, float(t.price)) for t in listed.tiers))
    return Rate(float(listed))
