import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """For one module only, since its event loop cannot share a thread with an async test's."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. The test fails if the page asks for anything else, or complains."""
    file, pages, trouble = tmp_path / "page.html", [], []

    def opened(html, width=1100, **options):
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.goto(file.as_uri())
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert trouble == []
