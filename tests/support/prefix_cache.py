"""Anthropic's prompt cache, on a clock that the test moves.

https://platform.claude.com/docs/en/build-with-claude/prompt-caching
"""

import hashlib
import json
from dataclasses import dataclass

LOOKBACK = 20
LEAST_TOKENS = 1024
SECONDS = {"5m": 300, "1h": 3600}


@dataclass
class Charge:
    total: int
    read: int
    written: int
    lifetime: str

    def dollars(self, read, plain):
        """At these prices for a million tokens."""
        write = plain * {"5m": 1.25, "1h": 2}[self.lifetime]
        rest = self.total - self.read - self.written
        return (self.read * read + self.written * write + rest * plain) / 1e6


class PrefixCache:
    """A prompt is kept up to each marked block. A mark finds an entry up to 20 blocks before it."""

    def __init__(self):
        self.now, self.charges, self._entries = 0, [], {}

    def charge(self, blocks, automatic=None):
        prefix, total, ends, marks = hashlib.sha256(), 0, [], {}
        for at, block in enumerate(blocks):
            bare = json.dumps({k: v for k, v in block.items() if k != "cache_control"})
            prefix.update(bare.encode())
            total += len(bare) // 4
            ends.append((prefix.hexdigest(), total))
            mark = block.get("cache_control") or (at == len(blocks) - 1 and automatic)
            if mark and total >= LEAST_TOKENS:
                marks[at] = mark.get("ttl", "5m")
        near = (end for at in marks for end in ends[max(at - LOOKBACK, 0) : at + 1])
        read = max((n for key, n in near if self._entries.get(key, -1) > self.now), default=0)
        for at, lifetime in marks.items():
            self._entries[ends[at][0]] = self.now + SECONDS[lifetime]
        last = max(marks, default=None)
        written = 0 if last is None else ends[last][1] - read
        self.charges.append(Charge(total, read, written, marks.get(last, "5m")))
        return self.charges[-1]
