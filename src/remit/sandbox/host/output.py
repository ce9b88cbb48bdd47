"""What a command writes, as a terminal would leave it, and cut to a size that a model can read."""

import re
from collections.abc import Callable

KEPT_AT_EACH_END = 15_000
# No key is this long, so a key that is cut in two here is gone when the margin is cut off.
_MARGIN = 2**15
_END = KEPT_AT_EACH_END + _MARGIN
# A return to the start of the line, after which something else is written on it.
_REDRAW = re.compile(rb"(?:\r|\x1b\[[01]?G)(?=(?:\x1b\[[0-9;?]*[A-Za-z])*[^\r\n\x1b])")

# A line with no more frames than this may be a file's text, with old Macintosh line endings.
_FEW_FRAMES = 10
_REDRAWN = b"[redrawn] "
_LONGEST_FRAMES = 8192


class Output:
    """Holds the start and the end of a stream. Of a line that is redrawn, the last frame stays."""

    def __init__(self) -> None:
        self._kept, self._left_out = bytearray(), 0

    def add(self, data: bytes) -> None:
        kept = self._kept
        # The unfinished last line may be redrawn by what comes now.
        start = max(kept.rfind(b"\n") + 1, len(kept) - _LONGEST_FRAMES)
        fresh = bytes(kept[start:]) + data
        if _REDRAW.search(fresh):
            fresh = b"\n".join(map(_last_frame, fresh.split(b"\n")))
        kept[start:] = fresh
        self._left_out += max(0, len(kept) - 2 * _END)
        del kept[_END:-_END]

    def take(self, shown: Callable[[str], str] = str) -> str:
        """All since the last time. It passes through `shown` before its middle is left out."""
        kept, total = self._kept, len(self._kept) + self._left_out
        self._kept, self._left_out = bytearray(), 0

        def show(part: bytearray) -> bytes:
            return shown(part.decode(errors="replace")).encode()

        if total > len(kept):
            head, tail = show(kept[:_END])[:-_MARGIN], show(kept[_END:])[_MARGIN:]
        else:
            total = len(head := show(kept))
            tail = head[KEPT_AT_EACH_END:]
        head, tail = head[:KEPT_AT_EACH_END], tail[-KEPT_AT_EACH_END:]
        if left_out := total - len(head) - len(tail):
            head += f"\n[{left_out:,} bytes of output left out]\n".encode()
        return (head + tail).decode(errors="replace")


def _last_frame(line: bytes) -> bytes:
    frames = _REDRAW.split(line)
    is_redrawn = len(frames) > (1 if line.startswith(_REDRAWN) else _FEW_FRAMES)
    return _REDRAWN + frames[-1] if is_redrawn else line
