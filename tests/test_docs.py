"""The examples in the README and the manual give the output that they show."""

import doctest
import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import stablemean.sklearn
from stablemean import datasets, theory

ROOT = Path(__file__).parent.parent
PAGES = {
    str(p.relative_to(ROOT)): p.read_text(encoding="utf-8")
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


PUBLIC = [
    *(
        getattr(module, name)
        for module in (stablemean, datasets, theory)
        for name in module.__all__
    ),
    *(getattr(stablemean.sklearn, name) for name in stablemean.sklearn.__all__),
]
EXAMPLES = [own for own in PUBLIC if inspect.isfunction(own) or ">>>" in (own.__doc__ or "")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch_clone(tmp_path, monkeypatch, examples):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "pycon")])
def test_python_examples(page):
    test = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page, page, 0)
    assert not doctest.DocTestRunner().run(test).failed


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")])
def test_command_examples(page, command):
    for block in blocks(page, "console"):
        typed, *shown = block.splitlines()
        result = command(*shlex.split(typed.removeprefix("$ stablemean")))
        assert result.exit_code == 0
        printed = [line.split() for line in result.stdout.splitlines()]
        assert [line for line in shown if line != "..." and line.split() not in printed] == [], (
            result.stdout
        )


@pytest.mark.parametrize("public", EXAMPLES, ids=lambda public: public.__name__)
def test_docstring_examples(public):
    test = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed


def test_the_tests_that_the_manual_names_exist():
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py"))
    named = re.findall(r"`(test_\w+)`", PAGES[str(Path("docs/guides/research.md"))])
    assert named
    assert [name for name in named if f"def {name}(" not in sources] == []
