import shutil
from contextlib import contextmanager

import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

from seekqa.cli import main
from support.pages import WIDE
from support.saved_runs import ARCHIVE


@pytest.fixture(scope="session")
def saved_runs(tmp_path_factory):
    shutil.unpack_archive(ARCHIVE, folder := tmp_path_factory.mktemp("saved"))
    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    @contextmanager
    def open_page(*arguments, width=WIDE, height=700, **options):
        path = tmp_path / "new folder" / "report.html"
        assert main([*map(str, arguments), "--html", str(path)]) == 0
        page = browser.new_page(
            offline=True, viewport={"width": width, "height": height}, **options
        )
        events = []
        page.on("request", lambda request: events.append(request.url.partition("#")[0]))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.goto(path.as_uri())
        yield page
        assert set(events) == {path.as_uri()}
        page.close()

    return open_page


@pytest.fixture
def drawn(tmp_path, monkeypatch):
    def draw(*arguments):
        figures = []
        monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
        assert main(["table", *map(str, arguments), "--plot", str(tmp_path / "plot.pdf")]) == 0
        return figures[0]

    return draw
