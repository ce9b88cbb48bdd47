"""The line editor, for a chat's messages and for answers to questions."""

import sys
from collections.abc import Iterator, Mapping, Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output


class InterruptError(Exception):
    """Ctrl-C on an empty line. KeyboardInterrupt would end the event loop."""


class LineEditor:
    """Enter sends. Alt-Enter, or Enter after a backslash, begins a new line."""

    def __init__(
        self, history: Sequence[str] = (), commands: Mapping[str, str] | None = None
    ) -> None:
        self._session: PromptSession[str] = PromptSession(
            history=InMemoryHistory(list(history)),
            multiline=True,
            prompt_continuation="  ",
            key_bindings=_keys(),
            completer=_Commands(commands) if commands else None,
            complete_while_typing=Condition(self._is_command),
            enable_suspend=True,
            interrupt_exception=InterruptError,
            output=create_output(sys.stderr),
        )

    async def read(self, prompt: str, hint: str = "", default: str = "") -> str | None:
        """What was typed, or None after Ctrl-D."""
        try:
            return await self._session.prompt_async(
                [("bold ansicyan", prompt)],
                placeholder=lambda: (
                    [] if self._session.app.is_done else [("ansibrightblack", hint)]
                ),
                default=default,
                handle_sigint=False,
                set_exception_handler=False,
            )
        except EOFError:
            return None

    def forget_typeahead(self) -> None:
        clear_typeahead(self._session.app.input)

    def _is_command(self) -> bool:
        return self._session.default_buffer.text.startswith("/")


class _Commands(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        if (typed := document.text).startswith("/"):
            for name, does in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=does)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter", filter=~is_searching)
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("c-c", filter=~is_searching)
    def clear(event: KeyPressEvent) -> None:
        if event.current_buffer.text:
            event.current_buffer.reset()
        else:
            event.app.exit(exception=InterruptError)

    return keys
