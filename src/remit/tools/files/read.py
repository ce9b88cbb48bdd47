"""Read: the file's name, then its numbered lines, or a picture."""

import base64
import re

from remit.fs.descriptors import closing
from remit.tools.files.calls import MOST_CHARACTERS, FileJob, FileReply, served
from remit.tools.files.encoding import (
    Binary,
    Buffer,
    as_utf_8,
    codec_of,
    content_of,
    line_end,
    lines_of,
)
from remit.tools.files.opening import Unusable
from remit.tools.files.seen import END, Seen, digest_of

MOST_LINES = 2000
LONGEST_LINE = 2000
# In base 64 this is 5 MB, the least that a provider takes.
LARGEST_IMAGE = 3_750_000
CUT, MORE, EMPTY = "[Line cut", "[More follows: read on with offset=", "[The file is empty.]"
_BLOCK = 1 << 20
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)


@served
def read(job: FileJob) -> FileReply:
    with closing(job.open()) as descriptor:
        content = content_of(descriptor)
    # Taken first, so that a change while the file is read makes it differ.
    seen = Seen(digest_of(content))
    if kind := _IMAGE.match(content[:12]):
        if len(content) > LARGEST_IMAGE:
            raise Unusable(f"is a picture past the limit of {LARGEST_IMAGE:,} bytes")
        image = f"image/{kind.lastgroup}", base64.b64encode(content).decode()
        return FileReply(f"{job.name}\n[A picture, {image[0]}.]", seen=str(seen), image=image)
    try:
        text, start = as_utf_8(content, codec_of(content))
    except Binary as error:
        return FileReply(job.failure(error), ok=False, seen=str(seen))
    if start == len(text):
        return FileReply(f"{job.name}\n{EMPTY}", seen=str(seen))
    shown, whole = _page(job, text, start)
    return FileReply(
        "\n".join([job.name, *shown]), seen=str(seen._replace(lines=whole).after(None))
    )


def _page(job: FileJob, text: Buffer, at: int) -> tuple[list[str], list[tuple[int, int]]]:
    """The lines to show, and the runs of those that are not cut."""
    first = max(int(job.arguments.get("offset", 1)), 1)
    limit = min(int(job.arguments.get("limit", MOST_LINES)), MOST_LINES)
    if (at := _skipped(text, at, first - 1)) == len(text):
        raise Unusable(f"has fewer than {first} lines")
    shown: list[str] = []
    whole: list[tuple[int, int]] = []
    number, size = first, 0
    while at < len(text):
        end = line_end(text, at)
        line = job.masked(lines_of(text[at : min(end, at + 8 * _BLOCK)])[0])
        fits = len(line) <= (MOST_CHARACTERS if limit == 1 else LONGEST_LINE)
        entry = f"{number}\t{line if fits else _cut(line, number)}"
        size += len(entry) + 1
        if shown and (len(shown) >= limit or size > MOST_CHARACTERS):
            return [*shown, f"{MORE}{number}.]"], whole
        shown.append(entry)
        whole += [(number, number + 1)] if fits else []
        number, at = number + 1, end
    return shown, [*whole, (number, END)]


def _skipped(text: Buffer, at: int, lines: int) -> int:
    while at < len(text) and (found := text[at : at + _BLOCK].count(b"\n")) < lines:
        at, lines = min(at + _BLOCK, len(text)), lines - found
    while lines and at < len(text):
        at, lines = line_end(text, at), lines - 1
    return at


def _cut(line: str, number: int) -> str:
    if len(line) <= MOST_CHARACTERS:
        return f"{line[:LONGEST_LINE]}… {CUT}: read all of it with offset={number}, limit=1.]"
    return f"{line[:LONGEST_LINE]}… {CUT}: Grep shows the text around a match.]"
