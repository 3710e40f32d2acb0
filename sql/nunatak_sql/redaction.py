"""SQL without its secrets. The text need not be valid: a mistyped statement holds them too."""

import re

HIDDEN = "***"

_TOKEN = re.compile(
    r"""(?P<gap>\s+|--[^\n]*|/\*.*?(?:\*/|\Z))
    |(?P<quoted>[eE]'(?:[^'\\]|\\.|'')*+'|'(?:[^']|'')*+'|"(?:[^"]|"")*+"|\$(\w*+)\$.*?(?:\$\3\$|\Z))
    |(?P<open>['"].*)
    |(?P<word>[^\s'"(),;=$?]+)
    |.""",
    re.VERBOSE | re.DOTALL,
)
_SECRET_WORD = r"secret|password|passwd|token|credential|authorization|signature|connection.string"
_SECRET_KEY = re.compile(rf"(?i){_SECRET_WORD}|(api|access|account|private|sse).?key")
_IN_URI = re.compile(
    r"(://[^\s/:@']{0,256}:)[^\s']{1,1024}(?=@)"
    rf"|((?:{_SECRET_WORD}|\bsig|\bpwd|accountkey)=)[^\s&;'\"]+",
    re.IGNORECASE,
)
# The options of ATTACH and CREATE SECRET whose values may be shown. All others' are hidden.
_PLAIN_OPTION = re.compile(
    r"(?i)(.*[._-])?(type|endpoint|uri|warehouse|catalog|region|scope|mode|enabled|only|name)"
)
_BEFORE_TARGET = ("ATTACH", "DATABASE", "EXISTS", "REPLACE")


def redact(sql: str) -> str:
    """The text with passwords, tokens and keys as ***, fit for a history file or a log.

    >>> redact("ATTACH 'w' AS c (ENDPOINT 'https://me:pw@host', TOKEN 'abc'); SELECT 'abc'")
    "ATTACH 'w' AS c (ENDPOINT 'https://me:***@host', TOKEN '***'); SELECT 'abc'"
    """
    if not ("attach" in sql.lower() or _SECRET_KEY.search(sql)):
        return _without_passwords(sql)
    tokens = list(_TOKEN.finditer(sql))
    is_torn = bool(tokens) and tokens[-1].lastgroup == "open"
    shown: list[str] = []
    before = ""  # the last word or string
    option: list[str] | None = None  # what has been read of one, in a list of options
    is_guarded = False
    for token in tokens:
        text, kind = token[0], token.lastgroup
        if kind is None:
            if text == ";":
                before, option, is_guarded = "", None, False
            elif is_guarded and (text == "," or (text == "(" and option is None)):
                option = []
            elif text in ",()":
                before = ""
        elif kind != "gap":
            opens = kind == "word" and _opens_options(text.upper(), before.upper())
            names_secret = bool(_SECRET_KEY.search(before[:256]))
            if is_torn and (is_guarded or names_secret):  # strings are no longer told from the rest
                return _without_passwords("".join(shown)) + HIDDEN
            if option is not None:
                is_hidden = not _is_plain(option, text)
                option.append(text)
            else:
                is_stray = is_guarded and before.upper() not in _BEFORE_TARGET
                is_hidden = (names_secret or is_stray) and kind == "quoted" and text[0] != '"'
            is_guarded |= opens
            before = before if text.upper() in (">", ":", "TO") else text
            if is_hidden and not (shown[-1] == "$" and kind == "word"):
                text = f"'{HIDDEN}'"
        shown.append(text)
    return _without_passwords("".join(shown))


def _opens_options(word: str, before: str) -> bool:
    creates = before in ("CREATE", "REPLACE", "PERSISTENT", "TEMPORARY")
    return word == "ATTACH" or (word == "SECRET" and creates)


def _is_plain(option: list[str], text: str) -> bool:
    if not option:
        return bool(re.fullmatch(r"""['"]?[\w.-]+['"]?""", text))
    return len(option) == 1 and bool(_PLAIN_OPTION.fullmatch(option[0].strip("'\"")[:256]))


def _without_passwords(text: str) -> str:
    return _IN_URI.sub(lambda found: (found[1] or found[2]) + HIDDEN, text)
