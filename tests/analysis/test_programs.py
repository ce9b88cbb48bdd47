import pytest

from remit.analysis.programs import hazard

SCOPES = {
    "command-is-shell": [
        *(
            "python:*",
            "python3.12 *",
            "python*",
            "/usr/bin/python -c:*",
            "python -m:*",
            "node -e *",
        ),
        *(
            "find:*",
            "find . -name *",
            "xargs:*",
            "npm run:*",
            "npm:*",
            "npm run*",
            "git *",
            "git:*",
        ),
        *("git -c:*", "make:*", "uv run:*", "uv run python:*", "timeout 5 bash:*", "CI=1 sh:*"),
        *("* --version", "docker:*", "sed -n:*", "env:*"),
    ],
    "command-does-more": [
        *("terraform plan", "tofu plan:*", "npm ci", "pip install:*", "curl:*"),
        *("terraform:*", "gh *", "pip3:*", "uv pip:*"),
    ],
    "runs-workspace-code": [
        *("pytest:*", ".venv/bin/pytest -q", "python -m pytest:*", "npm run test:*", "make lint"),
        *("python tools/report.py:*", "make", "./scripts/test.sh", "bin/ci:*"),
    ],
    None: [
        *("git diff:*", "git log *", "ls:*", "find . -name x", "python --version:*", "tofu show:*"),
        *("uv run ruff check:*", "curl https://a.example/", "env", "A=1", "git commit -m ':*"),
        *("gh pr view:*", "terraform", "pip list:*", "/usr/bin/ls:*"),
    ],
}


@pytest.mark.parametrize(
    ("code", "scope"), [(c, s) for c, scopes in SCOPES.items() for s in scopes]
)
def test_what_a_scope_amounts_to(code, scope):
    found = hazard(scope)
    assert (found and found.code) == code
