import pytest

from remit.sandbox.host.output import Output


def shown(data, size):
    output = Output()
    for at in range(0, len(data), size):
        output.add(data[at : at + size])
    return output.take()


@pytest.mark.parametrize("size", [7, 1000, 2**20])
@pytest.mark.parametrize("back", ["\r", "\x1b[2K\x1b[1G"])
def test_an_error_between_two_progress_bars_is_kept(size, back):
    bar = "".join(f"{back}{n:>5} {'#' * 40}" for n in range(3000)) + "\r\n"
    lines = shown(f"{bar}error: no space\n{bar}".encode(), size).replace("\r", "").splitlines()
    last = f"[redrawn]  2999 {'#' * 40}"
    assert lines == [last, "error: no space", last]


def test_line_endings_are_no_redraws():
    text = "a\r\n" * 50 + "b\rc\rd\n"
    assert shown(text.encode(), 1) == text
