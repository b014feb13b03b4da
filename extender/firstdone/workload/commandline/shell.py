"""The commands that a container would run, worked out without running anything.

Whatever the pod alone does not tell, such as a secret or a command's output, becomes UNKNOWN.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from firstdone.kube.objects import EnvVar

# No real argument holds either character.
UNKNOWN = "\0"
_WORD_BREAK = "\1"
# A longer variable is a certificate or a template, not a model's name or a list of flags.
LONGEST_VALUE = 2048
# What one pod's text may come to, over all its expansions and nested scripts: some milliseconds of work.
MOST_CHARACTERS = 32_768
MOST_SCRIPT_WORDS = 2000
# Scripts within scripts; nobody quotes deeper than this.
DEEPEST_SCRIPT = 4

Environment = dict[str, str]

_SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh"})
_SCRIPT_OPTION = re.compile(r"-[a-z]*c[a-z]*")
# After one of these, a line may or may not run.
_BRANCHES = frozenset({"if", "then", "elif", "else", "while", "until", "do", "case", "{"})
# These run the rest of their line.
_WRAPPERS = _BRANCHES | {"exec", "env", "export", "nohup", "time", "timeout", "tini", "dumb-init", "uv"}
_WRAPPERS |= {"run", "--"}
_OVERWRITERS = frozenset({"for", "read", "unset"})
_KUBERNETES_REFERENCE = re.compile(r"\$\$|\$\(([^()$]*+)\)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\+?)=(.*)", re.DOTALL)

# Every repeat is possessive, so that no text can make these backtrack.
_EXPANSION = r"\$\{[^{}]*+\}|\$\((?:[^()]|\([^()]*+\))*+\)|`[^`]*+`|\$(?:[A-Za-z_]\w*+|[\d@*\#?$!])"
_DOLLAR = r"\$(?![({])"
_DOUBLE_QUOTED = rf'"(?:\\.|{_EXPANSION}|{_DOLLAR}|[^"\\$`]++)*+"'
_PIECE = rf"""'[^']*+'|{_DOUBLE_QUOTED}|\\.|{_EXPANSION}|{_DOLLAR}|[^\s'"\\$`;&|()<>]++"""
_PIECES = re.compile(_PIECE, re.DOTALL)
_SPECIAL_IN_QUOTES = re.compile(rf'\\[\\$`"\n]|{_EXPANSION}')
_VARIABLE = re.compile(r"\$(\w+|@)|\$\{(\w+|@)(:?[-=?].*)?\}", re.DOTALL)
_TOKEN = re.compile(
    rf"""[^\S\n]++ | \\\n | \#[^\n]*+
    | <<-?[ \t]*+['"\\]?(?P<document>\w++)['"]?
    | (?:<<<|\d?[<>]|&>)[>&|]?[ \t]*+(?:{_PIECE})*+
    | (?P<separator>&&|\|\||[;&|()\n])
    | (?P<word>(?:{_PIECE})++)""",
    re.DOTALL | re.VERBOSE,
)


class Unreadable(Exception):
    """The text is too long, or has syntax that is not followed here, such as an unclosed quote."""


class Command(NamedTuple):
    """One program and its arguments, with variables expanded."""

    words: list[str]
    # Good until the next command is read.
    environment: Environment


class Reader:
    """Reads the containers of one pod, within one budget."""

    def __init__(self) -> None:
        self._budget = MOST_CHARACTERS
        self._words_left = MOST_SCRIPT_WORDS

    def commands(self, arguments: Sequence[str], variables: Sequence[EnvVar]) -> Iterator[Command]:
        """Each simple command that these arguments run, through wrappers and `sh -c`."""
        environment: Environment = {}
        for variable in variables:
            value = (
                UNKNOWN if variable.value is None or len(variable.value) > LONGEST_VALUE else variable.value
            )
            environment[self._spend(variable.name)] = self._resolve(value, environment)
        words = [self._resolve(argument, environment) for argument in arguments]
        return self._run(words, environment, depth=0) if words else iter([Command([], environment)])

    def _spend(self, text: str) -> str:
        self._budget -= len(text) + 1
        if self._budget < 0:
            raise Unreadable
        return text

    def _resolve(self, text: str, environment: Environment) -> str:
        """Expand `$(NAME)` as the kubelet does: `$$` is a dollar, and an undefined name stays as it is."""

        def value(reference: re.Match[str]) -> str:
            return "$" if reference[1] is None else self._spend(environment.get(reference[1], reference[0]))

        return _KUBERNETES_REFERENCE.sub(value, self._spend(text))

    def _run(self, words: list[str], environment: Environment, *, depth: int) -> Iterator[Command]:
        assigned, words = _split_assignments(words)
        if not words:
            return
        if assigned:
            environment = environment | assigned
        if program_name(words[0]) not in _SHELLS:
            yield Command(words, environment)
            return
        for index, word in enumerate(words[:-1]):
            if _SCRIPT_OPTION.fullmatch(word):
                script, *parameters = words[index + 1 + (words[index + 1] == "--") :] or [""]
                numbered = {str(number): value for number, value in enumerate(parameters)}
                inner = environment | numbered | {"@": _WORD_BREAK.join(parameters[1:])}
                yield from self._script(script, inner, depth=depth + 1)
                return
        yield Command(words, environment)

    def _script(self, script: str, environment: Environment, *, depth: int) -> Iterator[Command]:
        if depth > DEEPEST_SCRIPT:
            raise Unreadable
        branched = False
        for words, conditional in self._lines(script, environment):
            branched = branched or words[0] in _BRANCHES
            assigned, rest = _split_assignments(words)
            if not rest:
                for name, value in assigned.items():
                    contested = (branched or conditional) and environment.get(name, value) != value
                    environment[name] = UNKNOWN if contested else value
            elif rest[0] in _OVERWRITERS:
                environment.update(dict.fromkeys(rest[1:], UNKNOWN))
            elif rest[0] == "eval":
                yield from self._script(" ".join(rest[1:]), environment, depth=depth + 1)
            else:
                yield from self._run(words, environment, depth=depth)

    def _lines(self, script: str, environment: Environment) -> Iterator[tuple[list[str], bool]]:
        """The expanded words of each simple command, and whether it depends on the one before."""
        script = self._spend(script) + "\n\n"
        words: list[str] = []
        position, conditional = 0, False
        while position < len(script):
            if self._words_left < 0 or not (token := _TOKEN.match(script, position)):
                raise Unreadable
            position = token.end()
            self._words_left -= token.lastgroup is not None
            if token["word"]:
                words += self._expand(token["word"], environment)
            elif token["document"]:
                # A here-document becomes the last word of its command.
                line, _, rest = script[position:].partition("\n")
                text, _, rest = rest.partition(f"\n{token['document']}\n")
                words.append(text + "\n")
                script, position = f"{line}\n{rest}", 0
            elif token["separator"]:
                if words:
                    yield words, conditional
                    words, conditional = [], False
                conditional = conditional or token["separator"] not in (";", "\n")

    def _expand(self, word: str, environment: Environment) -> list[str]:
        def special(text: str) -> str:
            if text[0] == "\\":
                return text[1].strip("\n")
            # Even a default is unknown for an unset name: `envFrom` or the image may set it.
            variable = _VARIABLE.fullmatch(text)
            value = environment.get(variable[1] or variable[2], UNKNOWN) if variable else UNKNOWN
            return self._spend(UNKNOWN if variable and variable[3] and not value else value)

        splits = not _ASSIGNMENT.match(word)
        expanded = ""
        for piece in _PIECES.findall(word):
            if piece[0] == "'":
                expanded += piece[1:-1]
            elif piece[0] == '"':
                expanded += _SPECIAL_IN_QUOTES.sub(lambda found: special(found[0]), piece[1:-1])
            elif piece[0] == "\\":
                expanded += special(piece)
            elif piece[0] in "$`":
                expanded += re.sub(r"\s+", _WORD_BREAK, special(piece)) if splits else special(piece)
            else:
                expanded += piece
        return [part for part in expanded.split(_WORD_BREAK) if part]


def program_name(path: str) -> str:
    return path.rpartition("/")[2]


def _split_assignments(words: list[str]) -> tuple[Environment, list[str]]:
    """The variables set at the start of a line, and the command that follows them and any wrappers."""
    assigned: Environment = {}
    for index, word in enumerate(words):
        if assignment := _ASSIGNMENT.match(word):
            name, appends, value = assignment.groups()
            assigned[name] = UNKNOWN if appends else value
        elif program_name(word) not in _WRAPPERS and words[index - 1 : index] != ["timeout"]:
            return assigned, words[index:]
    return assigned, []
