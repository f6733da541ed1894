"""What the command says of itself."""

import shlex

import pytest

import seekqa
from seekqa import cli


def printed_by(capsys, *words):
    with pytest.raises(SystemExit) as stopped:
        cli.main(words)
    assert stopped.value.code in (0, None)
    return capsys.readouterr().out


def test_the_version(capsys):
    assert printed_by(capsys, "--version") == f"seekqa {seekqa.__version__}\n"


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_each_commands_help_has_a_sentence_and_an_example_that_parses(capsys, name):
    module = cli._COMMANDS[name]
    printed = " ".join(printed_by(capsys, name, "--help").split())
    assert module.SUMMARY in printed and module.EXAMPLE in printed
    if name not in ("run", "path"):  # Their examples have lm-eval's flags.
        words = shlex.split(module.EXAMPLE.partition(" > ")[0])
        assert cli._parser().parse_args(words[1:]).command == name
