"""The manual's examples run, and it leaves nothing out."""

import doctest
import json
import re
import shlex
from pathlib import Path

import pytest

import fairlab
from fairlab.cli.main import cli as commands
from fairlab.spec.load import build_spec
from fairlab.spec.validate import load_schema
from tests.spec.test_load import iter_schema_keys

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
MANUAL = "\n".join(PAGES.values())


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def parse_shell_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).splitlines()
    return [shlex.split(step, comments=True) for line in lines for step in line.split("&&")]


@pytest.mark.parametrize("page", ["README.md", "docs/walkthrough.md"])
def test_documented_commands_run(cli, page):
    fairlab_commands = [
        args[1:] for args in parse_shell_commands(page) if args[0].endswith("fairlab")
    ]
    printed = "\n".join(cli(args).stdout for args in fairlab_commands)
    assert len(fairlab_commands) > 3
    for quoted in find_code_blocks(page, "text"):
        assert " ".join(quoted.split()) in " ".join(printed.split())


def test_readme_test_command_matches_ci():
    steps = [[Path(args[0]).name, *args[1:]] for args in parse_shell_commands("README.md")]
    others = {shlex.join(args) for args in steps if args[0] != "fairlab"}
    (test,) = others - {"python3 -m venv .venv", "pip install .", "pip install -e '.[test]'"}
    assert (ROOT / ".ci/run").read_text().splitlines()[-1] == test


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "python")])
def test_every_python_example_runs(here, capsys, page):
    exec("\n".join(find_code_blocks(page, "python")), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "json")])
def test_every_option_file_shown_is_valid(page):
    for options in map(json.loads, find_code_blocks(page, "json")):
        assert build_spec(options).file == options["file"]


def test_every_option_key_is_documented():
    assert [
        key
        for key, _ in iter_schema_keys(load_schema())
        if f"`{key}`" not in PAGES["docs/options.md"]
    ] == []


def test_every_command_flag_and_function_is_documented():
    flags = {flag for c in commands.commands.values() for p in c.params for flag in p.opts}
    names = [
        *(f"fairlab {name}" for name in commands.commands),
        *(flag for flag in flags if flag.startswith("--")),
        *(f"{name}`" for name in fairlab.__all__),
    ]
    assert [name for name in names if name not in MANUAL] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    assert page == "README.md" or f"({page})" in PAGES["README.md"]
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", sorted(set(fairlab.__all__) - {"InputError"}))
def test_public_docstring_has_parameters_and_working_example(here, name):
    public_object = getattr(fairlab, name)
    assert "Parameters\n" in public_object.__doc__
    example = doctest.DocTestParser().get_doctest(public_object.__doc__, {}, name, None, None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed
