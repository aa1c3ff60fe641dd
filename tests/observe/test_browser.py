"""The dashboard in headless Chromium."""

import shutil

import pytest

from observe.running import dashboard, part, running

pytestmark = pytest.mark.external

PATIENCE_MS = 90_000
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "this test needs `chromium` on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        yield page
        browser.close()


def test_numbers_move_actions_work_and_markup_stays_text(tmp_path, page):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    spouts = {"numbers": part("Numbers", config={"topology.max.spout.pending": 2})}
    bolts = {
        "<i>picky": part("Picky", "numbers", tasks=2, stateless=True),
        "slow": part("Slow", "numbers"),
    }
    complaints, requests = [], []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    with running(tmp_path, spouts, bolts) as (control, process), dashboard() as (origin, token):
        page.goto(f"{origin}/?token={token}")
        acked = page.locator("#components .acked").first
        expect(acked).not_to_have_text(acked.inner_text())
        expect(page.locator(".edge.moving")).to_have_count(2)
        expect(page.locator(".node.hot .name")).to_have_text("slow")
        expect(page.locator("#charts polyline").first).to_be_attached()

        markup = "<img src=x onerror=alert(1)><b id=injected>"
        expect(page.locator("#trees")).to_contain_text(markup)
        expect(page.locator("#errors")).to_contain_text(markup)
        expect(page.locator("#components")).to_contain_text("<i>picky")
        expect(page.locator("main img, #injected")).to_have_count(0)

        expect(page.locator("#components .task")).to_have_count(2)

        page.get_by_role("button", name="Deactivate").click()
        expect(page.locator("#state")).to_have_text("inactive")
        assert not control.overview().active
        page.get_by_role("button", name="Activate", exact=True).click()
        expect(page.locator("#state")).to_have_text("running")

        page.get_by_role("button", name="Rebalance…").click()
        page.get_by_label("<i>picky: executors").fill("2")
        page.get_by_role("button", name="Rebalance", exact=True).click()
        expect(page.locator("#outcome")).to_have_text("demo: Rebalanced.")
        expect(page.locator("#components .executor")).to_have_count(2)
        assert complaints == []
        assert all(url.startswith(f"{origin}/") for url in requests)

        page.get_by_role("button", name="Kill…").click()
        page.get_by_role("button", name="Kill", exact=True).click()
        expect(page.locator("#outcome")).to_contain_text("It ended with status 0")
        assert process.wait() == 0
        expect(page.locator("#trouble")).to_contain_text("no topology is running")

        assert page.goto(f"{origin}/").status == 401
        # A page with no origin of its own posts a form, with the right token.
        page.goto("about:blank")
        page.set_content(f'<form method="post" action="{origin}/api/action?token={token}">')
        with page.expect_response(f"{origin}/api/action*") as response:
            page.evaluate("document.forms[0].submit()")
        assert response.value.status == 403
