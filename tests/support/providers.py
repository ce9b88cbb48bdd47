"""Loopback servers that speak each provider's format and refuse what that provider refuses.

A script maps what the model has been shown to an answer, or to a list of (tool, arguments).
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from itertools import count, pairwise

from remit.models.targets import ADAPTERS_BY_HOST
from support.model_server import (
    KEY,
    ModelServer,
    Raw,
    calls,
    event_stream,
    failure,
    halves,
    streamed,
    text,
)
from support.prefix_cache import PrefixCache

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
BYTES_A_TOKEN = 4
NEEDS_RESPONSES = (
    "Function tools with reasoning_effort are not supported for this model in "
    "/v1/chat/completions. To use function tools, use /v1/responses."
)
STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


class Refusal(Exception):
    """A broken rule, which fails the test, unless it is `expected` of a client that cannot know."""

    def __init__(self, message, expected=False, **fields):
        self.response, self.expected = failure(400, message, **fields), expected


def require(condition, message):
    if not condition:
        raise Refusal(message)


@dataclass
class Seen:
    system: str = ""
    prompts: list = field(default_factory=list)
    results: list = field(default_factory=list)
    images: list = field(default_factory=list)
    tools: dict = field(default_factory=dict)
    thoughts: int = 0
    effort: object = None

    @property
    def tokens(self):
        return len("".join([self.system, *self.prompts, *self.results])) // BYTES_A_TOKEN


class Provider(ModelServer):
    """`seen` holds each request that was accepted, and `overflows` counts those too long.

    Remit is told that loopback is the host of the provider `adapter`, if there is one.
    """

    window = 8000
    adapter, root = None, "/v1"

    def __init__(self, play):
        super().__init__(self._answer)
        self.play, self.seen, self.overflows, self.ids = play, [], 0, count(1)

    def point(self, monkeypatch):
        others = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY, "OLLAMA_HOST": self.url}
        for name, value in (self.env | others | {"OPENAI_BASE_URL": self.url + self.root}).items():
            monkeypatch.setenv(name, value)
        if self.adapter:
            monkeypatch.setitem(ADAPTERS_BY_HOST, "127.0.0.1", self.adapter)

    @property
    def thoughts_sent(self):
        return [seen.thoughts for seen in self.seen]

    def _answer(self, body):
        try:
            seen = self.read(body)
        except Refusal as refusal:
            if not refusal.expected:
                self.errors.append(AssertionError(refusal.response.body))
            return refusal.response
        if seen.tokens > self.window:
            self.overflows += 1
            return self.too_long(seen)
        self.seen.append(seen)
        return self.write(self.play(seen), body, seen)


def _check_openai_function(function):
    """https://developers.openai.com/api/docs/guides/function-calling, and the API's own errors."""
    schema = function["parameters"]
    require(NAME.fullmatch(function["name"]), "Invalid 'name': string does not match pattern.")
    require(
        schema.get("type") == "object"
        and not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"},
        "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not'",
    )
    arrays = [one for one in schema["properties"].values() if one.get("type") == "array"]
    require(all("items" in one for one in arrays), "array schema missing items")


def _parts(content, kind):
    return [part for part in content if part["type"] == kind] if isinstance(content, list) else []


def _words(content):
    """The text of a message, whether it is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _signature(blocks):
    """Claude's thinking is bound to all that came before it, but for the marks of the cache."""
    bare = [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks]
    return hashlib.sha256(json.dumps(bare, sort_keys=True).encode()).hexdigest()


def _from_data_url(url):
    require(re.match(r"data:image/(png|jpeg|gif|webp);base64,", url), "Invalid image URL.")
    return base64.b64decode(url.partition(",")[2], validate=True)


class Responses(Provider):
    """OpenAI. The rules are from the SDK's `types/responses`, which holds the API reference:
    with `store: false`, reasoning must come back with its `encrypted_content`, and a function is
    strict unless it says otherwise.
    """

    spec = "openai-responses:gpt-6-sol"

    def read(self, body):
        if not self.paths[-1].endswith("/v1/responses"):
            raise Refusal(NEEDS_RESPONSES, expected=type(self) is Gateway)
        require(body["store"] is False and body["stream"], "This test wants no storage.")
        seen, open_calls = Seen(body.get("instructions", "")), set()
        seen.effort = body.get("reasoning", {}).get("effort")
        for tool in body.get("tools", ()):
            _check_openai_function(tool)
            require(tool.get("strict") is False, "'required' must include every key in properties")
            seen.tools[tool["name"]] = tool["parameters"]
        for item, following in pairwise([*body["input"], {"role": "user"}]):
            kind = item.get("type", "message")
            if kind == "reasoning":
                sealed = item.get("encrypted_content") == f"sealed {item['id']}"
                require(sealed and "summary" in item, "Items are not persisted.")
                require(following.get("role") != "user", "Reasoning lacks its following item.")
                seen.thoughts += 1
            elif kind == "function_call":
                require(len(item["call_id"]) <= 64, "call_id is too long.")
                open_calls.add(item["call_id"])
            elif kind == "function_call_output":
                require(item["call_id"] in open_calls, "No tool call found for this output.")
                open_calls.remove(item["call_id"])
                seen.results.append(_words(output := item["output"]))
                seen.images += [
                    _from_data_url(p["image_url"]) for p in _parts(output, "input_image")
                ]
            elif item["role"] == "user":
                seen.prompts.append(_words(item["content"]))
            elif item["role"] != "assistant":
                seen.system += _words(item["content"])
        require(not open_calls, "No tool output found for function call.")
        return seen

    def too_long(self, seen):
        error = {"code": "context_length_exceeded", "message": "Your input exceeds the context."}
        return event_stream([{"type": "error", "error": error}])

    def write(self, turn, body, seen):
        items = [{"type": "reasoning", "id": f"rs_{next(self.ids)}", "summary": []}]
        if "reasoning.encrypted_content" in body.get("include", ()):
            items[0]["encrypted_content"] = f"sealed {items[0]['id']}"
        if isinstance(turn, str):
            items.append(spoken(turn))
        for name, arguments in [] if isinstance(turn, str) else turn:
            named = {"type": "function_call", "name": name, "call_id": f"call_{next(self.ids)}"}
            items.append(named | {"arguments": json.dumps(arguments)})
        return response(*items, tokens=seen.tokens)


def spoken(words, phase=None):
    said = {"type": "output_text", "text": words, "annotations": []}
    return {"type": "message", "role": "assistant", "phase": phase, "content": [said]}


def response(*items, status="completed", tokens=100, **fields):
    """The events of a stream of OpenAI's Responses API."""
    items = [{"id": f"item_{at}", **item} for at, item in enumerate(items)]
    whole = {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": []}
    events = [{"type": "response.created", "response": whole | {"status": "in_progress"}}]
    for at, item in enumerate(items):
        place = {"output_index": at, "item_id": item["id"], "content_index": 0}
        begun = item | ({"content": []} if "content" in item else {})
        events.append({"type": "response.output_item.added", "item": begun, **place})
        for half in halves(item["content"][0]["text"]) if "content" in item else ():
            events.append({"type": "response.output_text.delta", "delta": half, **place})
        events.append({"type": "response.output_item.done", "item": item, **place})
    usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
    whole |= {"status": status, "output": items, "usage": usage, **fields}
    return event_stream([*events, {"type": f"response.{status}", "response": whole}])


class Gateway(Responses):
    """OpenAI's model behind an address that Remit does not know."""

    spec = "openai:gpt-6-sol"


class Azure(Responses):
    """The same at Azure: https://learn.microsoft.com/azure/foundry/openai/how-to/responses"""

    spec, adapter, root = "openai:gpt-6-sol", "azure", "/openai/v1"

    def read(self, body):
        require(self.paths[-1] == "/openai/v1/responses", NEEDS_RESPONSES)
        return super().read(body)


class Chat(Provider):
    """Chat Completions, as in the SDK's `types/chat`: a tool's message holds text only, and
    follows its call. DeepSeek also wants `reasoning_content` back, even when it is empty:
    https://api-docs.deepseek.com/guides/thinking_mode
    """

    spec = "openai:strict"
    takes_images = True

    def read(self, body):
        seen, open_calls = Seen(effort=body.get("reasoning_effort")), []
        for tool in body.get("tools", ()):
            _check_openai_function(tool["function"])
            seen.tools[tool["function"]["name"]] = tool["function"]["parameters"]
        for message in body["messages"]:
            role, content = message["role"], message.get("content")
            if role == "tool":
                require(message["tool_call_id"] in open_calls, "A tool message answers no call.")
                require(not _parts(content, "image_url"), "Image URLs are only for 'user'.")
                open_calls.remove(message["tool_call_id"])
                seen.results.append(_words(content))
                continue
            require(not open_calls, "'tool_calls' must be followed by tool messages.")
            if role == "assistant":
                open_calls = [call["id"] for call in message.get("tool_calls", ())]
                seen.thoughts += self.thinks_in(message, body)
            elif role == "system":
                seen.system += _words(content)
            elif not _parts(content, "image_url"):
                seen.prompts.append(_words(content))
            elif self.takes_images:
                urls = [part["image_url"]["url"] for part in content if "image_url" in part]
                seen.images += map(_from_data_url, urls)
            else:
                raise Refusal("unknown variant `image_url`, expected `text`", expected=True)
        require(not open_calls, "'tool_calls' must be followed by tool messages.")
        return seen

    def thinks_in(self, message, body):
        if "reasoning_content" not in message:
            raise Refusal("The `reasoning_content` must be passed back.", not self.seen)
        return True

    def too_long(self, seen):
        return failure(400, f"This model's maximum context length is {self.window} tokens.")

    def write(self, turn, body, seen):
        usage = {"prompt_tokens": seen.tokens, "completion_tokens": 10}
        whole = text(turn, usage=usage) if isinstance(turn, str) else calls(*turn, usage=usage)
        whole["choices"][0]["message"]["reasoning_content"] = ""
        return whole


class DeepSeek(Chat):
    spec, adapter = "openai:deepseek-v4-pro", "deepseek"

    def write(self, turn, body, seen):
        whole = super().write(turn, body, seen)
        whole["choices"][0]["message"]["reasoning_content"] = "Hmm."
        return whole


class OpenRouter(Chat):
    """Claude there. It caches only up to a `cache_control`, and streams its thinking in pieces
    that must come back as one: https://openrouter.ai/docs/guides/best-practices/reasoning-tokens
    """

    spec, adapter, root = "openai:anthropic/claude-sonnet-5.5", "openrouter", "/api/v1"

    def __init__(self, play):
        super().__init__(play)
        self.cache = PrefixCache()

    def read(self, body):
        seen = super().read(body)
        seen.effort = body.get("reasoning", {}).get("effort")
        return seen

    def _prompt(self, body, before=None):
        blocks = [*body.get("tools", ())]
        for message in body["messages"]:
            if message is before:
                break
            blocks += message.get("reasoning_details", ())
            blocks += [*_blocks(message.get("content")), *message.get("tool_calls", ())]
        return blocks

    def thinks_in(self, message, body):
        details = message.get("reasoning_details", ())
        for detail in details:
            require(detail["text"] == "Hmm.", STALE)
            require(detail.get("signature") == _signature(self._prompt(body, message)), STALE)
        return len(details)

    def write(self, turn, body, seen):
        used = self.cache.charge(prompt := self._prompt(body), body.get("cache_control"))
        details = {"cached_tokens": used.read, "cache_write_tokens": used.written}
        usage = {"prompt_tokens": used.total, "completion_tokens": 10}
        usage |= {"total_tokens": used.total + 10, "prompt_tokens_details": details}
        whole = text(turn, usage=usage) if isinstance(turn, str) else calls(*turn, usage=usage)
        kind = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        pieces = [{"text": "Hm"}, {"text": "m."}, {"signature": _signature(prompt)}]
        return streamed(whole, [{"reasoning_details": [kind | piece]} for piece in pieces])


class Anthropic(Provider):
    """Messages, as in the SDK's `types`. Thinking is bound to the system prompt, the tools and the
    earlier messages:
    https://platform.claude.com/docs/en/build-with-claude/preserved-thinking/prefix-checks
    """

    spec = "anthropic:claude-sonnet-5-6"
    most_output = 128_000

    def __init__(self, play):
        super().__init__(play)
        self.cache = PrefixCache()

    def read(self, body):
        require(self.paths[-1].startswith("/v1/messages"), "Not found.")
        require(body["max_tokens"] <= self.most_output, "max_tokens is too large")
        require(body["stream"], "Streaming is required for long requests.")
        require(json.dumps(body).count('"cache_control"') <= 4, "At most 4 cache_control blocks.")
        seen, open_calls = Seen(_words(body.get("system"))), []
        seen.effort = body.get("output_config", {}).get("effort")
        for tool in body.get("tools", ()):
            schema = seen.tools[tool["name"]] = tool["input_schema"]
            require(NAME.fullmatch(tool["name"]) and schema["type"] == "object", "Bad tool.")
            require(not schema.keys() & {"oneOf", "allOf", "anyOf"}, "Not at the top level.")
            keys = schema["properties"]
            require(all(re.fullmatch(r"[\w.-]{1,64}", key) for key in keys), "Bad property key.")
        require(body["messages"][-1]["role"] == "user", "Prefill is not supported.")
        for at, message in enumerate(body["messages"]):
            blocks = _blocks(message["content"])
            answered = [block.get("tool_use_id") for block in blocks[: len(open_calls)]]
            require(answered == open_calls, "tool_use ids were found without tool_result blocks.")
            open_calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(all(map(NAME.fullmatch, open_calls)), "tool_use.id does not match pattern.")
            for block in blocks:
                self._read_block(block, body, at, seen)
        return seen

    def _read_block(self, block, body, at, seen):
        if block["type"] == "thinking":
            require(block["signature"] == _signature(self._prompt(body, at)), STALE)
            seen.thoughts += 1
        elif block["type"] == "text":
            require(block["text"].strip(), "Text content blocks must be non-empty.")
            seen.prompts += [block["text"]] * (body["messages"][at]["role"] == "user")
        elif block["type"] == "tool_result":
            seen.results.append(_words(content := block["content"]))
            seen.images += [base64.b64decode(i["source"]["data"]) for i in _parts(content, "image")]

    def _prompt(self, body, messages=None):
        said = [b for message in body["messages"][:messages] for b in _blocks(message["content"])]
        return [*body.get("tools", ()), *_blocks(body.get("system")), *said]

    def too_long(self, seen):
        return failure(400, f"prompt is too long: {seen.tokens} tokens > {self.window} maximum")

    def write(self, turn, body, seen):
        used = self.cache.charge(prompt := self._prompt(body), body.get("cache_control"))
        blocks = [{"type": "thinking", "thinking": "Hmm.", "signature": _signature(prompt)}]
        if isinstance(turn, str):
            blocks.append({"type": "text", "text": turn})
        for name, given in [] if isinstance(turn, str) else turn:
            named = {"type": "tool_use", "id": f"toolu_{next(self.ids)}", "name": name}
            blocks.append(named | {"input": given})
        return claude_says(
            *blocks,
            stop="end_turn" if isinstance(turn, str) else "tool_use",
            input_tokens=used.total - used.read - used.written,
            cache_read_input_tokens=used.read,
            cache_creation_input_tokens=used.written,
        )


def claude_events(*blocks, stop="end_turn", **usage):
    """The events of a stream of Anthropic's Messages API."""
    head = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "content": []}
    usage = {"input_tokens": 10, "output_tokens": 1, **usage}
    events = [{"type": "message_start", "message": head | {"usage": usage}}]
    for index, block in enumerate(blocks):
        begun, deltas = block, []
        if block["type"] == "text":
            begun = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": half} for half in halves(block["text"])]
        elif block["type"] == "thinking":
            begun = block | {"thinking": "", "signature": ""}
            deltas = [{"type": f"{k}_delta", k: block[k]} for k in ("thinking", "signature")]
        elif block["type"] == "tool_use":
            begun, parts = block | {"input": {}}, halves(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        events.append({"type": "content_block_start", "index": index, "content_block": begun})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}
    return [*events, end, {"type": "message_stop"}]


def claude_says(*blocks, **rest):
    return event_stream(claude_events(*blocks, **rest))


class Gemini(Provider):
    """`generateContent`. Gemini 3 wants a signature on the first call of each turn, and has a word
    for a turn that it did not write: https://ai.google.dev/gemini-api/docs/thought-signatures
    """

    spec, adapter, root = "openai:gemini-3-pro-preview", "google", "/v1beta/openai/"

    def read(self, body):
        path = "/v1beta/models/gemini-3-pro-preview:streamGenerateContent?alt=sse"
        require(self.paths[-1] == path and self.headers[-1]["x-goog-api-key"] == KEY, "Not found.")
        seen, open_calls = Seen(_words(body.get("systemInstruction", {}).get("parts"))), []
        thinking = body.get("generationConfig", {}).get("thinkingConfig", {})
        seen.effort = _either(thinking, "thinking_level", "thinkingLevel", "").lower() or None
        for tool in (
            one for group in body.get("tools", ()) for one in group["functionDeclarations"]
        ):
            schema = _either(tool, "parameters_json_schema", "parametersJsonSchema", {})
            seen.tools[tool["name"]] = schema
        for content in body["contents"]:
            made = [part for part in content["parts"] if "functionCall" in part]
            answers = [p["functionResponse"] for p in content["parts"] if "functionResponse" in p]
            require([one["name"] for one in answers] == open_calls, "Each call needs a response.")
            open_calls = [part["functionCall"]["name"] for part in made]
            signatures = [base64.urlsafe_b64decode(p.get("thoughtSignature", "")) for p in made]
            known = (b"signed", b"skip_thought_signature_validator")
            require(not made or signatures[0] in known, "Function call lacks a thought_signature.")
            seen.thoughts += any(p.get("thoughtSignature") == "c2lnbmVk" for p in content["parts"])
            for answer in answers:
                seen.results.append(_words_in(answer["response"]))
                files = [_either(p, "inline_data", "inlineData") for p in answer.get("parts", ())]
                seen.images += [base64.urlsafe_b64decode(file["data"]) for file in files]
            if content["role"] == "user":
                seen.prompts += [part["text"] for part in content["parts"] if "text" in part]
        return seen

    def too_long(self, seen):
        said = (
            f"The input token count exceeds the maximum number of tokens allowed ({self.window})."
        )
        return failure(400, said, code=400, status="INVALID_ARGUMENT")

    def write(self, turn, body, seen):
        if isinstance(turn, str):
            parts = [{"text": half} for half in halves(turn)]
        else:
            parts = [{"functionCall": {"name": name, "args": given}} for name, given in turn]
        parts[0]["thoughtSignature"] = "c2lnbmVk"
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [p]}}]} for p in parts]
        chunks[-1]["candidates"][0]["finishReason"] = "STOP"
        chunks[-1]["usageMetadata"] = {"promptTokenCount": seen.tokens, "candidatesTokenCount": 10}
        return event_stream(chunks)


def _either(value, snake, camel, otherwise=None):
    """Google's API takes both spellings of a field."""
    return value.get(snake, value.get(camel, otherwise))


def _words_in(value):
    (inner,) = value.values()
    return inner if isinstance(inner, str) else inner[0]


class Ollama(Provider):
    """`/api/chat`. Without `num_ctx` the context is small, and without `truncate: false` the oldest
    messages are dropped: https://github.com/ollama/ollama/issues/4967
    """

    spec = "ollama:strict"
    version = "0.24.0"
    takes_images = True
    parameters = ""

    def look_up(self, path):
        return Raw(json.dumps({"version": self.version}).encode())

    def _answer(self, body):
        if "messages" in body:
            return super()._answer(body)
        facts = {"general.architecture": "llama", "llama.context_length": self.window}
        able = ["completion", "tools", "thinking", *["vision"] * self.takes_images]
        return {"model_info": facts, "capabilities": able, "parameters": self.parameters}

    def read(self, body):
        require(self.paths[-1] == "/api/chat", "Only /api/chat takes a context length.")
        require(body["options"]["num_ctx"] <= self.window, "num_ctx is beyond the model's.")
        require(body["truncate"] is False and body["shift"] is False, "The task would be lost.")
        seen = Seen(
            tools={t["function"]["name"]: t["function"]["parameters"] for t in body["tools"]},
            effort=body.get("think"),
        )
        for message in body["messages"]:
            for call in message.get("tool_calls", ()):
                require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal string")
            seen.images += map(base64.b64decode, message.get("images", ()))
            seen.thoughts += bool(message.get("thinking"))
            if message["role"] == "system":
                seen.system = message["content"]
            elif message["role"] != "assistant":
                (seen.prompts if message["role"] == "user" else seen.results).append(
                    message["content"]
                )
        require(self.takes_images or not seen.images, "this model does not support image input")
        return seen

    def too_long(self, seen):
        return Raw(b'{"error": "the input length exceeds the context length"}', 400)

    def write(self, turn, body, seen):
        pieces = [{"thinking": "Hmm."}]
        if isinstance(turn, str):
            pieces += [{"content": half} for half in halves(turn)]
        else:
            made = [{"function": {"name": name, "arguments": given}} for name, given in turn]
            pieces.append({"tool_calls": made})
        lines = [{"message": {"role": "assistant", **piece}, "done": False} for piece in pieces]
        counts = {"prompt_eval_count": seen.tokens, "eval_count": 10}
        lines.append({"done": True, "done_reason": "stop", **counts})
        return Raw("".join(f"{json.dumps(line)}\n" for line in lines).encode())
