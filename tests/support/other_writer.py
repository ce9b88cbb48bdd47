"""Writes numbered lines to the files named in its arguments, as editors and servers do, until its
input ends. It then prints each line that it wrote, after the file's name."""

import fcntl
import itertools
import os
import random
import select
import sys
import time


def append(path, line, chance):
    with open(path, "a") as file:
        file.write(line)


def edit(path, line, chance):
    with open(path, "r+") as file:
        text = file.read()
        file.seek(0)
        file.write(line + text)


def replace(path, line, chance):
    with open(path) as old, open(draft := f"{os.path.dirname(path)}/../draft", "w") as new:
        new.write(old.read() + line)
    os.rename(draft, path)


def lock(path, line, chance):
    with open(path, "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        time.sleep(chance.random() / 50)
        file.write(line)


def main(seed, *paths):
    chance, written = random.Random(seed), []
    for number in itertools.count():
        if select.select([sys.stdin], [], [], chance.random() ** 2 / 5)[0]:
            break
        path = chance.choice(paths)
        chance.choice([append, edit, replace, lock])(path, f"other-{number}\n", chance)
        written.append(f"{os.path.basename(path)} other-{number}")
    print("\n".join(written))


if __name__ == "__main__":
    main(*sys.argv[1:])
