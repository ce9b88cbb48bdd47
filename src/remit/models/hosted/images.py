"""Finding out which images a model refuses. A refused request costs nothing, so Remit tries."""

import re
from collections.abc import Iterator

from remit.core.images import Image
from remit.core.messages import Request
from remit.models.wire.common import images_in

ABOUT_IMAGES = re.compile(r"image|(?<![a-z])vision|multi-?modal", re.IGNORECASE)
_MOST_TRIED_ALONE = 8


class ImageTrials:
    """What one model has taken and refused, by the images' hashes."""

    def __init__(self) -> None:
        self.takes_any = True
        self._taken: set[int] = set()
        self._refused: set[int] = set()

    def allows(self, image: Image) -> bool:
        return self.takes_any and hash(image) not in self._refused

    def suspects(self, request: Request) -> Iterator[frozenset[Image]]:
        """What to leave out next: each new image alone, largest first; all new ones; and all."""
        shown = set(filter(self.allows, images_in(request)))
        new = sorted((i for i in shown if hash(i) not in self._taken), key=lambda i: -len(i.data))
        groups = [*([image] for image in new[:_MOST_TRIED_ALONE]), new, shown]
        yield from filter(None, dict.fromkeys(map(frozenset, groups)))

    def learn(self, answered: Request, left_out: frozenset[Image]) -> None:
        self._taken.update(map(hash, images_in(answered)))
        self._refused.update(map(hash, left_out))
