"""Read the report page in a browser."""

from playwright.sync_api import expect

WIDE, NARROW = 1280, 390


def listed(page):
    return page.locator("#list a").evaluate_all("links => links.map(a => a.firstChild.data)")


def heading(page):
    return page.locator("#question h2")


def status(page):
    return page.get_by_role("status").inner_text()


def open_question(page, question):
    """Click the first question of the list that has these words, and wait until it is open."""
    page.locator("#list a").nth(listed(page).index(question)).click()
    expect(heading(page)).to_have_text(question)
