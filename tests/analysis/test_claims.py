import pytest
from support.checking import codes, project
from support.with_settings import check


@pytest.mark.parametrize(
    ("name", "description", "claims"),
    [
        ("scout", "Read-only search of the code.", True),
        ("scout", "Finds things. It is read-only.", True),
        ("scout", "This agent is read-only.", True),
        ("code-review-expert", "Knows a lot.", True),
        ("code-review-fixer", "Acts on comments.", False),
        ("writer", "Use when the API is read-only or internal.", False),
    ],
)
def test_only_what_an_agent_says_of_itself_is_a_claim(tmp_path, name, description, claims):
    report = check(project(tmp_path, **{name: f"description: {description}\ntools: Edit"}))
    assert codes(report) == ["reviewer-writes"] * claims
