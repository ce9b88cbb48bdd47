import os
import subprocess
import sys
from dataclasses import replace

import pytest

from remit.core.errors import RemitError
from remit.models.hosted.endpoints import ollama_endpoint, provider_endpoint
from remit.models.specs import has_price, open_model
from remit.models.targets import ADAPTERS_BY_HOST, resolve


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("", "write local, local:REPO, openai:NAME"),
        ("gpt-5", "write local, local:REPO, openai:NAME"),
        (":gpt-5", "write local, local:REPO, openai:NAME"),
        ("openai", "did you mean 'openai:NAME'"),
        ("openai: ", "did you mean 'openai:NAME'"),
        ("locl", "did you mean 'local'"),
        ("local:", "did you mean 'local'"),
        ("pydantic-ai:groq", "write pydantic-ai:PROVIDER:NAME"),
        ("ollama:a\x1b[2J", r"'ollama:a\\x1b\[2J' does not name a model"),
        ("openai:gpt-5", "set OPENAI_API_KEY"),
        ("anthropic:claude-haiku-4-5", "set ANTHROPIC_API_KEY"),
    ],
)
def test_a_bad_spec_or_a_missing_key_says_what_to_do(spec, advice):
    with pytest.raises(RemitError, match=advice):
        open_model(spec, print, {})


def test_case_and_spaces_do_not_matter_and_a_name_keeps_its_colons():
    assert open_model(" Ollama: qwen3:8B\n", print, {}).name == "ollama:qwen3:8B"


def test_a_key_in_the_environment_does_not_choose_a_hosted_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    assert type(open_model("local", print, os.environ)).__name__ == "LocalModel"


def test_opening_a_model_imports_no_sdk_and_no_prices():
    code = (
        "import sys; from remit.models.specs import open_model; open_model('ollama:a', print, {});"
        "print({'openai', 'anthropic', 'genai_prices', 'pydantic_ai'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("spec", "priced"),
    [
        ("local", True),
        ("ollama:anything", True),
        ("openai:gpt-4o", True),
        ("anthropic:claude-haiku-4-5", True),
        ("deepseek:deepseek-chat", True),
        ("pydantic-ai:openai-responses:gpt-4o", True),
        ("openai:home-made", False),
        ("nobody:gpt-4o", False),
    ],
)
def test_has_price_needs_no_key(spec, priced):
    assert has_price(spec, {}) is priced


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":5000", "http://127.0.0.1:5000"),
        ("box", "http://box:11434"),
        (' "box:5000" ', "http://box:5000"),
        ("http://box", "http://box"),
        ("HTTPS://box/ollama/", "https://box/ollama"),
        ("http://box:11434/v1/", "http://box:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::]:5000", "http://[::1]:5000"),
    ],
)
def test_ollama_host_spellings(host, url):
    endpoint = ollama_endpoint({"OLLAMA_HOST": host, "OPENAI_API_KEY": "dummy"})
    assert (endpoint.join(""), endpoint.key) == (url, "")


@pytest.mark.parametrize("host", ["box:port", "ftp://box", "[::1", "a b", "me:hunter2@box"])
def test_a_bad_ollama_host_is_refused(host):
    with pytest.raises(RemitError, match="OLLAMA_HOST"):
        ollama_endpoint({"OLLAMA_HOST": host})


def test_a_blank_base_url_is_unset_and_a_key_is_trimmed():
    endpoint = provider_endpoint("openai", {"OPENAI_BASE_URL": " ", "OPENAI_API_KEY": "dummy\r\n"})
    assert (endpoint.join("/x"), endpoint.key) == ("https://api.openai.com/v1/x", "dummy")


def test_a_query_is_kept_for_requests_and_left_out_of_messages():
    endpoint = provider_endpoint("openai", {"OPENAI_BASE_URL": "https://box/v1/?token=hunter2"})
    assert endpoint.join("/x") == "https://box/v1/x?token=hunter2"
    assert "hunter2" not in f"{endpoint} {endpoint!r}"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OPENAI_BASE_URL", "hunter2:8080/v1"),
        ("OPENAI_BASE_URL", "http://me:hunter2@box/v1"),
        ("OPENAI_BASE_URL", "http://box:99999/hunter2"),
        ("OPENAI_API_KEY", "hunter2\u200b"),
        ("OPENAI_API_KEY", "hunter2\nmore"),
    ],
)
def test_a_bad_setting_is_named_and_not_shown(variable, value):
    with pytest.raises(RemitError, match=variable) as caught:
        provider_endpoint("openai", {variable: value})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("option", [",window=32000", " , Window = 32k "])
def test_a_window_may_follow_the_name(option):
    model = open_model(f"openai:gpt-4o{option}", print, {"OPENAI_BASE_URL": "http://127.0.0.1:1"})
    assert (model.name, model.window) == ("openai:gpt-4o", 32000)
    assert has_price(f"openai:gpt-4o{option}", {})


@pytest.mark.parametrize(
    "option",
    [
        "window=",
        "window=-1",
        "window=32",
        "windw=32000",
        "effort=hi",
        "effort=",
        "effort=low,effort=high",
    ],
)
def test_a_bad_option_shows_the_form(option):
    with pytest.raises(RemitError, match="ollama:qwen3,window=32000"):
        open_model(f"ollama:qwen3,{option}", print, os.environ)


@pytest.mark.parametrize("options", [",effort=high,window=8k", " , Window=8000 , EFFORT = High\r"])
def test_options_come_in_any_order_and_a_name_keeps_its_commas(options):
    target = resolve(f"ollama:a,b{options}", {})
    assert (target.model, target.window, target.effort) == ("a,b", 8000, "high")


@pytest.mark.parametrize(
    ("spec", "url", "adapter"),
    [
        ("openai:a", "", "openai-responses"),
        ("openai:a", "https://eu.api.openai.com/v1", "openai-responses"),
        ("openai:a", "https://api.openai.com.example/v1", ""),
        ("openai:a", "https://notopenrouter.ai/api/v1", ""),
        ("openai:a", "https://OpenRouter.ai./api/v1", "openrouter"),
        ("openai:a", "https://generativelanguage.googleapis.com/v1beta/openai/", "google"),
        ("openai:gpt-5.6", "https://ours.openai.azure.com/openai/v1/", "azure-responses"),
        ("openai:gpt-5.6", "https://ours.openai.azure.com/openai/deployments/a?v=1", "azure"),
        ("openai:Llama-4", "https://ours.services.ai.azure.com/openai/v1", "azure"),
        ("azure:gpt-6-sol", "", "azure-responses"),
        ("openai-responses:a", "https://gateway.example/v1", "openai-responses"),
        ("pydantic-ai:openai-chat:a", "https://openrouter.ai/api/v1", "openai-chat"),
    ],
)
def test_the_address_chooses_the_adapter(spec, url, adapter):
    assert resolve(spec, {"OPENAI_BASE_URL": url}).adapter == adapter


@pytest.mark.parametrize("adapter", sorted({*ADAPTERS_BY_HOST.values(), "azure-responses"}))
def test_the_adapter_of_each_known_host_is_installed_and_goes_to_the_address_given(adapter):
    from remit.models.adapted.clients import connect

    target = resolve("openai:a/b", {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"})
    client = connect(replace(target, adapter=adapter), {}).model.provider.client
    given = client._api_client._http_options if adapter == "google" else client
    assert str(given.base_url).startswith("http://127.0.0.1:1")
