"""Each option reaches its public function, and means the same in every command."""

import argparse
import inspect
from collections import defaultdict
from importlib import import_module

import pytest

import sensmap
from sensmap.cli import make_sensmap
from sensmap.cli.main import COMMANDS, main

FUNCTIONS = {
    "validate": "validate",
    "calibrate": "calibrate",
    "survey": "survey_coverage",
    "coverage": "sky_coverage",
    "probe": "probe",
    "lognlogs": "lognlogs",
    "xlf": "luminosity_function",
}
# The command acts on these itself, and its own tests cover them.
NOT_PASSED_ON = {"help", "output", "plot", "overwrite", "quiet", "inject", "images"}


class Called(Exception):
    pass


def actions(command):
    if command == "make-sensmap":
        return make_sensmap._parser()._actions
    parser = argparse.ArgumentParser()
    import_module(f"sensmap.cli.{command.replace('-', '_')}").add_arguments(parser)
    return parser._actions


def sample(action):
    """Words that give an option, and the value that they stand for."""
    if action.nargs == 0:
        return action.option_strings[:1], action.const
    word = action.choices[-1] if action.choices else "7"
    value, count = (action.type or str)(word), 2 if action.nargs == 2 else 1
    value = value if action.nargs is None else [value] * count
    is_repeatable = type(action) is argparse._AppendAction  # An extending one takes lists.
    return [action.option_strings[0], *[word] * count], [value] if is_repeatable else value


@pytest.mark.parametrize("command", FUNCTIONS)
def test_every_option_reaches_the_function_as_a_keyword(command, monkeypatch, tmp_path):
    function = getattr(sensmap, FUNCTIONS[command])
    accepted = set(inspect.signature(function).parameters)
    if "options" in accepted:
        accepted |= set(inspect.signature(sensmap.sensitivity_map).parameters)

    def record(*_, **keywords):
        raise Called(keywords)

    monkeypatch.setattr(import_module(function.__module__), function.__name__, record)
    words, expected = [command, "-o", str(tmp_path / "out.fits")], {}
    for action in actions(command):
        if not action.option_strings:
            words.insert(1, "input")
        elif action.dest not in NOT_PASSED_ON:
            given, expected[action.dest] = sample(action)
            words += given
    with pytest.raises(Called) as call:
        main(words)
    (keywords,) = call.value.args
    assert {key: keywords.get(key) for key in expected} == expected
    assert set(keywords) <= accepted


def test_a_flag_has_one_keyword_and_one_form_in_all_commands():
    forms = defaultdict(set)
    for command in ["make-sensmap", *COMMANDS]:
        for action in actions(command):
            assert action.help, (command, action.dest)
            for flag in action.option_strings:
                kind = action.type if action.type is not str.lower else None
                forms[flag].add((action.dest, type(action), action.nargs, kind))
        assert {"output", "folder"} & {action.dest for action in actions(command)}
        assert {"overwrite", "quiet"} <= {action.dest for action in actions(command)}
    # Only a map has a grid of several extents; elsewhere the option takes one.
    assert [flag for flag, found in forms.items() if len(found) > 1] == ["--extent"]
    assert {dest for dest, *_ in forms["--extent"]} == {"extent"}
