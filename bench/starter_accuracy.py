"""How many look-up questions the fleet of a plain `remit init` answers, on small real projects.

The projects are wheels from PyPI, unpacked and never run. The model is loaded once.
"""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import remit
from remit.models.specs import open_model

CACHE = Path(__file__).resolve().parents[1] / ".cache" / "bench" / "projects"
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


def project(requirement: str) -> Path:
    folder = CACHE / requirement.replace("==", "-")
    if not folder.exists():
        with tempfile.TemporaryDirectory() as wheels:
            download = ["download", "-q", "--no-deps", "--only-binary", ":all:", "--dest", wheels]
            subprocess.run([sys.executable, "-m", "pip", *download, requirement], check=True)
            with zipfile.ZipFile(next(Path(wheels).iterdir())) as wheel:
                wheel.extractall(folder)
    return folder


async def measure(home: Path, spec: str, projects: dict[str, dict[str, str]]) -> list[bool]:
    init = [sys.executable, "-m", "remit", "init", home / "team"]
    subprocess.run(init, check=True, stdout=subprocess.DEVNULL)
    fleet, model, verdicts = remit.load(home / "team"), open_model(spec, print, os.environ), []
    try:
        for requirement, questions in projects.items():
            for question, wanted in questions.items():
                began = time.process_time()
                outcome = await fleet.run(question, model=model, workspace=project(requirement))
                answer = str(outcome.output) if outcome.status == "done" else ""
                verdicts.append(len(answer) <= LONGEST_ANSWER and bool(re.search(wanted, answer)))
                print(
                    f"{'right' if verdicts[-1] else 'WRONG'} {time.process_time() - began:5.1f}",
                    f"CPU s  {question}\n      {outcome.error or answer}",
                    flush=True,
                )
    finally:
        await model.close()
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--questions", choices=QUESTIONS, default="fresh")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["REMIT_HOME"] = home
        verdicts = asyncio.run(measure(Path(home), options.model, QUESTIONS[options.questions]))
    print(f"{sum(verdicts)} of {len(verdicts)} right")


if __name__ == "__main__":
    main()
