"""Additions pass. A removal, a new name or another default in a run's id fails."""

import pytest

from tests.compatibility import interface


@pytest.fixture(scope="module")
def promised():
    return interface.pinned()


def lost(promised, current):
    found = {
        subject: [item for item in items if item not in current[subject]]
        for subject, items in promised.items()
        if subject in current
    }
    gone = dict.fromkeys(promised.keys() - current.keys(), "all of it")
    return {subject: items for subject, items in found.items() if items} | gone


def newly_required(promised, current, is_required):
    return [
        (subject, item)
        for subject, items in promised.items()
        for item in current[subject]
        if item not in items and is_required(subject, item)
    ]


def test_commands_and_flags_stay(promised):
    def is_required(command, item):
        """A further choice for a flag that was required already asks nothing new of a program."""
        if not item.startswith("-"):
            return not item.endswith("=")
        before = {old.partition("=")[0] for old in promised["commands"][command] if old[-1] == "!"}
        return item.endswith("!") and item.partition("=")[0] not in before

    def as_promised(command, item):
        """What has come to take several values still takes one, and what is optional is taken."""
        single = item.replace("VALUES", "VALUE")
        narrower = (item, single, item.removesuffix("="), single.removesuffix("="), f"{item}!")
        return [n for n in narrower if n in promised["commands"].get(command, ())] or [item]

    current = {
        command: [each for item in items for each in as_promised(command, item)]
        for command, items in interface.commands().items()
    }
    assert lost(promised["commands"], current) == {}
    assert newly_required(promised["commands"], current, is_required) == []


def test_settings_and_their_defaults_stay(promised):
    assert lost(promised["settings"], interface.settings(promised["settings"])) == {}


def test_python_names_and_parameters_stay(promised):
    def is_required(name, item):
        is_class = name.rpartition(".")[2][0].isupper()
        return not is_class and not item.endswith("=")

    current = interface.python(promised["python"])
    assert lost(promised["python"], current) == {}
    assert newly_required(promised["python"], current, is_required) == []


def test_json_keys_stay(promised, released, blank_figures):
    assert lost(promised["json"], interface.json_keys(released)) == {}


def test_a_removal_is_noticed_and_an_addition_is_not():
    before = {"train": ["--alpha", "--seed"], "show": []}
    assert lost(before, {"train": ["--seed", "--new", "--alpha"], "show": [], "new": []}) == {}
    assert lost(before, {"train": ["--seed"]}) == {"train": ["--alpha"], "show": "all of it"}
