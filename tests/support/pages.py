"""Read the report page in a browser."""

WIDE, NARROW = 1280, 390


def listed(page):
    return page.locator("#list a").evaluate_all("links => links.map(a => a.firstChild.data)")


def heading(page):
    return page.locator("#question h2")


def status(page):
    return page.get_by_role("status").inner_text()
