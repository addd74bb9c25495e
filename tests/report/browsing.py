"""Reading a report in Chromium."""

from contextlib import contextmanager

from tests.programs import chromium_page


@contextmanager
def watched(path, **options):
    """Fails if the page asks for anything but itself, logs an error, or runs a reply's script."""
    address, requests, errors = path.as_uri(), set(), []
    with chromium_page(offline=True, **options) as page:
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        yield page
        assert page.evaluate("window.ran") is None
        assert (requests, errors) == ({address}, [])


def card(page, benchmark, title):
    return page.locator(f"#benchmark-{benchmark} > *").filter(has=page.locator("h3", has_text=title)).first


def column(block, selector):
    return block.locator(f"tbody {selector}").all_text_contents()


def unfolded(page, place=0):
    entry = page.locator("#list > details").nth(place)
    entry.locator("summary").first.click()
    entry.locator(".detail").wait_for()
    return entry


def found(page):
    return int(page.locator("#found").inner_text().split()[0].replace(",", ""))
