from html.parser import HTMLParser

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from remit.console.views.markdown import LONGEST_FORMATTED, formatted

ALLOWED = {
    "p",
    "br",
    "hr",
    "h4",
    "h5",
    "h6",
    "em",
    "strong",
    "s",
    "code",
    "pre",
    "blockquote",
    "ul",
    "ol",
    "li",
    "a",
}
ALLOWED |= {"table", "small", "thead", "tbody", "tr", "th", "td"}
PIECES = [
    *("<img src=x>", "<", '"', "![a](", "[a](", ")", "http://x.test/", "javascript:x", "//y", " "),
    *("```", '``` "x', "`", "# ", "- ", "1. ", "> ", "\n", "|a|\n|-:|\n", "*", "_", "&#x202e;"),
    *("\u202e", "[a]: ", "[a]", "<http://x.test/>"),
]


class Checker(HTMLParser):
    address = None

    def handle_starttag(self, tag, attributes):
        assert tag in ALLOWED
        assert {name for name, _ in attributes} <= {"href", "rel", "target", "start"}
        self.address = dict(attributes).get("href")
        assert self.address is None or self.address.startswith("http")

    def handle_data(self, data):
        assert "\u202e" not in data and self.address in (None, data)
        self.address = None


@given(st.lists(st.sampled_from(PIECES)))
@example(["![a](http://x.test/) [a](//y) <img src=x> `\u202e`\n\n|a|\n|-:|\n"])
def test_only_plain_elements_appear_and_each_link_reads_as_its_address(pieces):
    shown = formatted("".join(pieces)) or ""
    Checker().feed(shown.replace("<mark>", "").replace("</mark>", ""))


def test_names_keep_their_underscores_and_lines_their_breaks():
    assert formatted("**a** src/__init__.py\nb") == (
        "<p><strong>a</strong> src/__init__.py<br />\nb</p>\n"
    )


def test_what_is_not_prose_is_left_exact():
    assert [formatted({"a": 1}), formatted("x" * (LONGEST_FORMATTED + 1))] == [None, None]


@pytest.mark.parametrize("block", ["|a|\n|-|\n|b|surplus|", "> " * 30 + "deep"])
def test_only_a_block_that_would_lose_words_is_left_exact(block):
    shown = formatted(f"# Title\r\n\r\n{block}\n\n*end*").unescape()
    assert shown == f"<h4>Title</h4>\n<pre><code>{block}</code></pre><p><em>end</em></p>\n"


@pytest.mark.parametrize(
    ("answer", "part"),
    [
        ("|a|b|\n|-|-|\n|`ls | wc`|`x \\| y`|", "<td><code>ls | wc</code></td>\n<td><code>x | y<"),
        ("`a | b`\n\n|a|\n|-|\n|`|`|", "<p><code>a | b</code></p>"),
        ('```hcl title="main.tf"\nx\n```', "<small>hcl title=&#34;main.tf&#34;</small><code>x"),
        ("_x_ __two words__ a_b_c", "<em>x</em> <strong>two words</strong> a_b_c"),
        ("a &amp; b &rarr; &lt;i&gt; `&amp;`", "a &amp; b → &lt;i&gt; <code>&amp;amp;</code>"),
    ],
)
def test_what_models_often_write_is_formatted(answer, part):
    assert part in formatted(answer)


def test_lists_fences_tables_and_titles_lose_no_words():
    shown = formatted('9. a\n10. [b](/c "d <e>")\n\n```sh\nf\n```\n|g|h|\n|-|-|\n|i|\n')
    assert "b (/c d &lt;e&gt;)" in shown and "<td>i</td>" in shown
