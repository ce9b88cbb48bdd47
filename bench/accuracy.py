"""How often a model is right in the demo, and in the fleet of a plain `remit init`.

The demo must name exactly the files that hold a CIDR block. The starter is asked look-up questions
about small real projects: wheels from PyPI, unpacked and never run. The model is loaded once.
"""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import remit
from remit.models.specs import open_model

FLEET = Path(__file__).resolve().parents[1] / "examples" / "subnet-audit"
CACHE = Path(__file__).resolve().parents[1] / ".cache" / "bench" / "projects"
BLOCKS = ("10.20.0.0/16", "10.42.0.0/16", "192.168.8.0/22")
# Change the example against `tuning` only, so that `fresh` stays a fair test.
WORDINGS = {
    "tuning": (
        "Which files use {}?",
        "List every file that mentions {}.",
        "Where is {} hard-coded?",
        "We are retiring the {} range. What has to be edited?",
        "find {}",
        "Does anything in our Terraform still refer to {}? Name the files.",
        "I need the paths of all files containing the CIDR block {}",
        "Audit the modules for {} and tell me where it appears.",
        "{}: who uses it?",
        "Before we renumber, please check which configs have {} written in them.",
    ),
    "fresh": (
        "Show me each place where {} is spelled out.",
        "Security asked about {}. In what files does that network turn up?",
        'Search the repo for "{}".',
        "Could you track down the references to subnet {} for me? Thanks!",
        "what files have {} in them",
        "Ticket 4812: {} overlaps with a partner's network, so list the affected files.",
        "Give me an inventory of the sources that name the address range {}.",
        "Is `{}` pinned anywhere, and if so, where?",
        "Our migration starts on Monday. Locate all occurrences of {}, docs included.",
        "Tell me which parts of the infrastructure code depend on the prefix ({}).",
    ),
}
# Each question has a pattern that a right answer holds. Change the starter against `tuning` only,
# so that `fresh` stays a fair test.
QUESTIONS = {
    "tuning": {
        "retry==0.9.2": {
            "Where is retry_call defined?": r"api\.py",
            "What is the default max delay?": r"(=|is|default:) ?`?None|no limit",
            "What license is this under?": r"Apache",
        },
        "schedule==1.2.2": {
            "Who is the author?": r"Daniel Bader",
            "Which class does IntervalError inherit from?": r"ScheduleValueError",
            "Where is the default scheduler created?": r"schedule/__init__\.py",
        },
        "shortuuid==1.0.13": {
            "Which file has the ShortUUIDField class?": r"django_fields\.py",
            "Which Python version is required?": r"3\.6",
            "Find the function int_to_string.": r"shortuuid/main\.py",
            "Where is the global instance set?": r"shortuuid/main\.py",
        },
    },
    "fresh": {
        "python-slugify==8.0.4": {
            "What is the default separator?": r"""['"`]-['"`]|hyphen|dash""",
            "Where is the hex pattern set?": r"slugify/slugify\.py",
            "What is the author's email address?": r"info@neekware\.com",
            "Which file defines smart_truncate?": r"slugify/slugify\.py",
        },
        "itsdangerous==2.2.0": {
            "What is the default key derivation?": r"django-concat",
            "In which file is the TimestampSigner class?": r"timed\.py",
            "What is the base class of BadPayload?": r"BadData",
        },
        "python-dotenv==1.0.1": {
            "Which license does the project use?": r"BSD",
            "Where is the function parse_stream?": r"parser\.py",
            "Where are the single quote escapes defined?": r"parser\.py",
        },
    },
}
# Longer than this, an answer may be a list of everything, with the right line somewhere in it.
LONGEST_ANSWER = 300

# A question, its workspace, and the test of an answer.
Case = tuple[str, Path | None, Callable[[object], bool]]


def holders(block: str) -> list[str]:
    tree = FLEET / "infra"
    whole = re.compile(rf"(?<![\d.]){re.escape(block)}(?!\d)".encode())
    files = (path for path in tree.rglob("*") if path.is_file())
    return sorted(str(path.relative_to(tree)) for path in files if whole.search(path.read_bytes()))


def project(requirement: str) -> Path:
    folder = CACHE / requirement.replace("==", "-")
    if not folder.exists():
        with tempfile.TemporaryDirectory() as wheels:
            download = ["download", "-q", "--no-deps", "--only-binary", ":all:", "--dest", wheels]
            subprocess.run([sys.executable, "-m", "pip", *download, requirement], check=True)
            with zipfile.ZipFile(next(Path(wheels).iterdir())) as wheel:
                wheel.extractall(folder)
    return folder


def demo_cases(which: str) -> Iterator[Case]:
    def is_right(block: str, answer: object) -> bool:
        return sorted(answer) == holders(block)

    for wording, block in zip(WORDINGS[which], cycle(BLOCKS)):
        yield wording.format(block), None, partial(is_right, block)


def starter_cases(which: str) -> Iterator[Case]:
    def is_right(wanted: str, answer: object) -> bool:
        return len(str(answer)) <= LONGEST_ANSWER and bool(re.search(wanted, str(answer)))

    for requirement, questions in QUESTIONS[which].items():
        for question, wanted in questions.items():
            yield question, project(requirement), partial(is_right, wanted)


async def measure(home: Path, spec: str, which: str, most: int | None) -> None:
    init = [sys.executable, "-m", "remit", "init", home / "team"]
    subprocess.run(init, check=True, stdout=subprocess.DEVNULL)
    log = partial(print, file=sys.stderr)
    model = open_model(spec, log, os.environ)
    print("| fleet | right |\n|---|---|")
    try:
        for name, folder, cases in [
            ("subnet-audit, the demo", FLEET, demo_cases(which)),
            ("that of a plain `remit init`", home / "team", starter_cases(which)),
        ]:
            fleet, verdicts = remit.load(folder), []
            for question, workspace, is_right in islice(cases, most):
                outcome = await fleet.run(question, model=model, workspace=workspace)
                verdicts.append(outcome.status == "done" and is_right(outcome.output))
                log("right" if verdicts[-1] else "WRONG", question, outcome.error or outcome.output)
            print(f"| {name} | {sum(verdicts)} of {len(verdicts)} |")
    finally:
        await model.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--questions", choices=QUESTIONS, default="fresh")
    parser.add_argument("--first", type=int, help="only the first few questions of each fleet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["REMIT_HOME"] = home
        asyncio.run(measure(Path(home), options.model, options.questions, options.first))


if __name__ == "__main__":
    main()
