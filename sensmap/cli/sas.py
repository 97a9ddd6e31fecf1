"""The SAS command line, so that `make-sensmap` can stand in for `esensmap` in a script."""

import argparse
import os
import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from sensmap.cli.options import DEFINITIONS, MAP_OPTIONS
from sensmap.cli.running import UsageError

ERROR_LINE = "** {program}: error ({code}), {text}"
WARNING_CODE = "Assumption"
DEFAULT_MLMIN = 10.0
OUTPUT_UNITS = ("rate", "flux", "both")

#: esensmap's parameters: the keyword that each feeds, its default and its meaning.
_SAS_PARAMETERS = {
    "expimagesets": ("exposure", "", "exposure maps"),
    "bkgimagesets": ("background", "", "background maps"),
    "detmasksets": ("mask", "", "detection masks, one for each image or for each camera"),
    "sensimageset": ("output", "", "the output file"),
    "mlmin": ("detml", f"{DEFAULT_MLMIN:g}", "detection threshold"),
    "ecf": ("ecf", "", "energy conversion factors, in 1e11 ct cm2/erg"),
    "outunit": ("outunit", "rate", "what the primary image holds: rate, flux or both"),
}
_OWN_KEYWORDS = (*MAP_OPTIONS, "method", "plot", "overwrite", "quiet")
#: Every name that may stand before `=`, and its keyword.
_KEYWORDS = {
    **{keyword: keyword for keyword in (*_OWN_KEYWORDS, "output")},
    **{DEFINITIONS[keyword][0][2:]: keyword for keyword in _OWN_KEYWORDS},
    **{name: keyword for name, (keyword, _, _) in _SAS_PARAMETERS.items()},
}
_SETTINGS: dict[str, dict[str, Any]] = {
    **{keyword: DEFINITIONS[keyword][1] for keyword in _OWN_KEYWORDS},
    **{"background": {"action": "append"}, "output": {}, "outunit": {}},
}
_LONG_OPTIONS = {
    **{"--verbosity": "-V", "--warning": "-w", "--noclobber": "-c", "--version": "-v"},
    **{"--help": "-h", "--param": "-p", "--trace": "-t", "--manpage": "-m", "--dialog": "-d"},
    **{"--ccfpath": "-a", "--ccf": "-i", "--ccffiles": "-f", "--odf": "-o"},
}
# In place of a browser and a dialog, -m and -d print what those would show.
_REQUESTS = {"-v": "version", "-h": "help", "-m": "help", "-p": "parameters", "-d": "parameters"}
_TRUTH = dict.fromkeys(("yes", "y", "true", "t", "1"), True)
_TRUTH |= dict.fromkeys(("no", "n", "false", "f", "0"), False)
# A quote counts only around a whole item, so that O'Neil/bkg.fits stays a file name.
_ITEM = re.compile(r"""(["'])(.*?)\1(?!\S)|(\S+)""", re.DOTALL)


@dataclass
class SasCall:
    """A parsed command line.

    Attributes
    ----------
    values
        By the keywords of `sensitivity_map`, and `output`, `outunit`, `plot`, `overwrite`, `quiet`.
    request
        ``"version"``, ``"help"`` or ``"parameters"``, if that is all that the call asks for.
    """

    values: dict[str, Any] = field(default_factory=dict)
    request: str | None = None
    warnings: bool = True


def is_sas_syntax(program: str, words: Sequence[str]) -> bool:
    """Whether the program's name, or a parameter that only SAS has, selects this syntax."""
    sas_only = "|".join(name for name in _SAS_PARAMETERS if name != "ecf")
    parameter = re.compile(rf"(--)?({sas_only})=|--({sas_only})$", re.IGNORECASE)
    return program == "esensmap" or any(map(parameter.match, words))


def parse_sas(words: Sequence[str], environment: Mapping[str, str]) -> SasCall:
    """Parse esensmap's parameters and options, and ours written in the same way."""
    call, rest = SasCall(), deque(words)
    names: dict[str, str] = {}
    while rest and call.request is None:
        word = rest.popleft()
        if not _take_option(call, word, rest):
            _take_parameter(call.values, names, word, rest)
    if call.request is None:
        _complete(call.values, environment)
    return call


def parameter_list() -> str:
    """What `-p` prints."""
    rows = [(f"{name}={default}", text) for name, (_, default, text) in _SAS_PARAMETERS.items()]
    fed = [keyword for keyword, _, _ in _SAS_PARAMETERS.values()]
    own = [DEFINITIONS[keyword] for keyword in _OWN_KEYWORDS if keyword not in fed]
    rows += [(f"{flag[2:]}=", settings["help"].replace("%%", "%")) for flag, settings in own]
    return "\n".join(f"{parameter:<16}# {text}" for parameter, text in rows)


def split_list(text: str) -> list[str]:
    """The items of a SAS list: parted by any white space, each perhaps in its own quotes."""
    if _names_a_file(text):
        return [text]
    matches = list(_ITEM.finditer(text))
    if len(matches) == 1 and matches[0][1]:
        # Quotes that no shell removed: around one name with blanks, or around the whole list.
        return split_list(matches[0][2])
    for match in matches:
        if match[3] and match[3][0] in "'\"":
            raise UsageError(f"the quote in {match[3]} is never closed")
    return [match[3] or match[2] for match in matches]


def _names_a_file(text: str) -> bool:
    # Unlike Path.exists, this is simply false for a list that is too long to be a name.
    return any(map(os.path.exists, (text, re.sub(r"(:\w+|\[\w+\])$", "", text))))


def _take_option(call: SasCall, word: str, rest: deque[str]) -> bool:
    """Act on `word` if it is one of the options that every SAS task has."""
    name, _, value = word.partition("=")
    if name in _LONG_OPTIONS:
        option = _LONG_OPTIONS[name]
    elif re.fullmatch(r"-[cvhptmd]|-[Vwaifo].*", word, re.DOTALL):
        option, value = word[:2], word[2:].removeprefix("=")
    else:
        return False
    if option in _REQUESTS:
        call.request = _REQUESTS[option]
    elif option == "-c":
        call.values["overwrite"] = False
    elif option == "-w":
        if not value and rest and re.fullmatch(r"\w+", rest[0]):
            value = rest.popleft()
        call.warnings &= value not in ("", "0", WARNING_CODE)
    elif option == "-V":
        level = value or _next_value(word, rest)
        if not re.fullmatch(r"\d{1,2}", level):
            raise UsageError(f"{name} takes a verbosity from 0 to 10; got {level!r}")
        call.values["quiet"] = call.values.get("quiet", False) or int(level) == 0
    elif option != "-t" and not value:
        _next_value(word, rest)  # The others locate calibration and raw data, which we do not need.
    return True


def _next_value(option: str, rest: deque[str]) -> str:
    if not rest or ("=" in rest[0] and rest[0].lstrip("-").partition("=")[0] in _KEYWORDS):
        raise UsageError(f"{option} needs a value")
    return rest.popleft()


def _take_parameter(
    values: dict[str, Any], names: dict[str, str], word: str, rest: deque[str]
) -> None:
    """Store ``name=value``, ``--name=value`` or ``--name value``."""
    name, equals, text = word.removeprefix("--").partition("=")
    if not equals and not word.startswith("--"):
        what = "unknown option" if word.startswith("-") else "expected name=value, but got"
        raise UsageError(f"{what} {word!r}; a list must be quoted as one argument")
    keyword = _keyword(name)
    settings = _SETTINGS[keyword]
    action, width = settings.get("action"), settings.get("nargs", 1)
    if equals:
        items = split_list(text) if action == "append" else [_unquoted(text)]
    elif action == "store_true":
        items = ["yes"]
    else:
        items = [_next_value(word, rest) for _ in range(width)]
    # pySAS passes every parameter, and these are how it says that there is no ECF.
    if keyword == "ecf" and all(re.fullmatch(r"[0.]*(e[+-]?\d+)?", item) for item in items):
        return
    parsed = _converted(name, items, settings)

    if keyword in names and names[keyword] != name and keyword != "percentiles":
        raise UsageError(f"{names[keyword]} and {name} mean the same; give only one")
    # `--ecf 1 --ecf 2` builds a list, but a second `ecf=` may be meant to replace the first.
    adds = action == "append" and (word.startswith("--") or name not in _SAS_PARAMETERS)
    if keyword in names and not adds:
        raise UsageError(f"{name} is given twice")
    names[keyword] = name
    if action == "append":
        values.setdefault(keyword, []).extend(parsed)
    else:
        values.setdefault(keyword, parsed[0])


def _keyword(name: str) -> str:
    if name in _KEYWORDS:
        return _KEYWORDS[name]
    nearest = get_close_matches(name.lower(), _KEYWORDS, n=1, cutoff=0.5)
    advice = f"did you mean {nearest[0]}?" if nearest else "-p lists the parameters"
    raise UsageError(f"unknown parameter {name!r}; {advice}")


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r"""(["'])(.*)\1""", text.strip(), re.DOTALL)
    return _unquoted(quoted[2]) if quoted else text.strip()


def _converted(name: str, items: list[str], settings: dict[str, Any]) -> list[Any]:
    # An unset shell variable must not quietly drop a mask.
    if not items or not all(items):
        raise UsageError(f"{name} has an empty value")
    is_switch = settings.get("action") == "store_true"
    convert = (lambda item: _TRUTH[item.lower()]) if is_switch else settings.get("type", str)
    try:
        parsed = [convert(item) for item in items]
    except argparse.ArgumentTypeError as error:
        raise UsageError(f"{name} {error}") from None
    except (KeyError, ValueError):
        wanted = "yes or no" if is_switch else "numbers" if len(items) > 1 else "a number"
        raise UsageError(f"{name} must be {wanted}; got {' '.join(items)!r}") from None
    if settings.get("nargs") != 2:
        return parsed
    if len(parsed) % 2:
        raise UsageError(f"{name} takes pairs of RA and Dec; got {len(parsed)} numbers")
    return list(zip(parsed[::2], parsed[1::2], strict=True))


def _complete(values: dict[str, Any], environment: Mapping[str, str]) -> None:
    """Fill in SAS's defaults, and check what is required."""
    values.setdefault("detml", DEFAULT_MLMIN)
    values.setdefault("overwrite", environment.get("SAS_CLOBBER") != "0")
    values["outunit"] = values.get("outunit", "rate").lower()
    if values["outunit"] not in OUTPUT_UNITS:
        raise UsageError(f"outunit must be rate, flux or both; got {values['outunit']!r}")
    required = ["bkgimagesets", "expimagesets", "sensimageset"]
    if any(map(os.path.isdir, values.get("background", ()))):
        required.remove("expimagesets")  # A pipeline folder brings its own.
    if missing := [name for name in required if _KEYWORDS[name] not in values]:
        raise UsageError(f"no value is given for {' and '.join(missing)}")
