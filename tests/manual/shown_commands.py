"""Finds the commands that the manual and --help show."""

import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

# Of all that prose sets as code, these are commands.
INLINE_COMMAND = re.compile(r"(sudo (env .*)?)?addrtop |go tool |perf .*-i |(tools|build)/")
SEPARATORS = {"|", "||", "&&", ";", "&"}


@dataclass(frozen=True)
class Command:
    place: str
    text: str
    in_prose: bool = False


def commands_in_page(page: Path, name: str) -> list[Command]:
    """The lines of `sh` blocks, those after a $ in `console` blocks, and those in the prose."""
    commands = []
    block: str | None = None
    continued = ""
    for number, line in enumerate(page.read_text().splitlines(), 1):
        place = f"{name}:{number}"
        line = continued + line.strip()
        continued = ""
        if line.startswith("```"):
            block = line[3:] if block is None else None
        elif block is None:
            spans = (span.replace("\\|", "|") for span in re.findall(r"`([^`]+)`", line))
            commands += [Command(place, span, True) for span in spans if INLINE_COMMAND.match(span)]
        elif block in ("sh", "bash") or (block == "console" and line.startswith("$ ")):
            if line.endswith("\\"):
                continued = line[:-1]
            elif text := re.sub(r"(^|\s+)#.*", "", line.removeprefix("$ ")):
                commands.append(Command(place, text))
    return commands


def commands_in_help(addrtop: Path) -> dict[str, list[Command]]:
    def help_of(*words: str) -> str:
        return subprocess.check_output([addrtop, *words, "--help"], text=True)

    texts = {"addrtop --help": help_of()}
    for subcommand in re.findall(r"^  ([a-z]+)   ", help_of(), re.MULTILINE):
        texts[f"addrtop {subcommand} --help"] = help_of(subcommand)
    pages = {}
    for name, text in texts.items():
        examples = text.partition("\nExamples:\n")[2].strip().splitlines()
        if not examples:
            raise SystemExit(f"{name} has no examples")
        pages[name] = [Command(name, example.strip()) for example in examples]
    return pages


def shown_commands(source: Path, addrtop: Path) -> dict[str, list[Command]]:
    """By page, in the order in which a reader meets them."""
    pages = {}
    for page in sorted([*source.glob("*.md"), *source.glob("docs/*.md")]):
        name = str(page.relative_to(source))
        pages[name] = commands_in_page(page, name)
    return pages | commands_in_help(addrtop)


def calls_in(text: str) -> list[list[str]]:
    """Each program of a line with its arguments, without sudo and the shell's own words."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    calls: list[list[str]] = [[]]
    for word in lexer:
        if word in SEPARATORS:
            calls.append([])
        elif calls[-1] or not re.fullmatch(r"sudo|env|do|-[uv]|SUDO_UID|\w+=.*", word):
            calls[-1].append(word)
    return [call for call in calls if call and call[0] not in ("for", "done")]
