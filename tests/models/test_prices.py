import genai_prices
import pytest

from remit.core.messages import Usage
from remit.models.prices import find_price, find_window
from remit.models.targets import Target, resolve


@pytest.mark.parametrize("prompt", [1000, 200_000, 200_001, 900_000])
@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("openai", "gpt-4o"),
        ("openai", "gpt-5.4"),
        ("openai", "gpt-5.2-pro"),
        ("anthropic", "claude-sonnet-4-5"),
        ("google", "gemini-2.5-pro"),
        ("perplexity", "sonar"),
    ],
)
def test_the_sum_agrees_with_the_library(provider, model, prompt):
    usage = genai_prices.Usage(
        input_tokens=prompt, output_tokens=70, cache_read_tokens=300, cache_write_tokens=200
    )
    listed = genai_prices.calc_price(usage, model, provider_id=provider).total_price
    ours = find_price(Target(provider, model)).dollars(Usage(prompt, 70, 300), written=200)
    assert ours == pytest.approx(float(listed))


def test_a_known_address_decides_whose_price_applies():
    assert find_price(Target("openai", "deepseek-chat")) is None
    there = resolve("openai:deepseek-chat", {"OPENAI_BASE_URL": "https://api.deepseek.com/v1"})
    found = find_price(there)
    assert found is not None and found == find_price(Target("deepseek", "deepseek-chat"))


@pytest.mark.parametrize(
    ("spec", "window"),
    [
        ("openai:gpt-4o", 128_000),
        ("openai:home-made", None),
        ("anthropic:claude-sonnet-5-6", 1_000_000),
        ("anthropic:claude-haiku-5-5", 100_000),
        ("openai:gpt-5.6", 272_000),
    ],
)
def test_a_window_ends_where_the_context_does_or_the_price_rises(spec, window):
    assert find_window(resolve(spec, {})) == window
