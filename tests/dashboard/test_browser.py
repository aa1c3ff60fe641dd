"""The dashboard in headless Chromium. The tests share a browser, a server and three topologies."""

import re
import shutil
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import pytest

from dashboard import topologies
from dashboard.parts import is_refused
from dashboard.stage import function, serving, suspended
from dashboard.topologies import LONG_NAMES
from support import wait_until

pytestmark = pytest.mark.external

PATIENCE_MS = 90_000
LAPTOP = {"width": 1280, "height": 720}
MARKUP = "<img src=x onerror=alert(1)><b id=injected>"
CONTRASTS = Path(__file__).with_name("contrast.js").read_text()
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def expect(target):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    return expect(target)


@pytest.fixture(scope="module")
def anybolt_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANYBOLT_HOME", str(home := tmp_path_factory.mktemp("h")))
        yield home


@pytest.fixture(scope="module")
def stage(anybolt_home, tmp_path_factory):
    from playwright.sync_api import sync_playwright

    chromium, folder = shutil.which("chromium"), tmp_path_factory.mktemp("stage")
    assert chromium, "these tests need `chromium` on PATH"
    with ExitStack() as stack:
        makers = (topologies.busy, topologies.shop, topologies.wide)
        runs = {make.__name__: stack.enter_context(make(folder)) for make in makers}
        ui, origin, token = stack.enter_context(serving())
        playwright = stack.enter_context(sync_playwright())
        browser = stack.enter_context(
            playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        )
        for run in runs.values():
            run.await_start()
        yield SimpleNamespace(**runs, browser=browser, ui=ui, origin=origin, token=token)


@pytest.fixture
def page(stage):
    """It shows `busy`, the first by name."""
    errors, requests = [], []
    with stage.browser.new_page(viewport=LAPTOP, reduced_motion="reduce") as page:
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda it: "status of" in it.text or errors.append(it.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"{stage.origin}/?token={stage.token}")
        expect(page.locator("#charted")).to_have_text("numbers")
        yield page
    stage.busy.ask("activate")
    assert errors == []
    assert all(url.startswith(f"{stage.origin}/") for url in requests)


def choose(page, name):
    page.get_by_label("Topology", exact=True).select_option(name)
    expect(page.locator("main")).to_be_visible()


def press(where, label):
    where.get_by_role("button", name=label, exact=True).click()


def assert_legible(page):
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        contrasts = page.evaluate(CONTRASTS)
        assert len(contrasts) > 50
        assert [(scheme, text, ratio) for text, ratio in contrasts if ratio < 4.5] == []


def test_numbers_move_and_markup_stays_text(page):
    acked = page.locator("#components .acked").first
    expect(acked).not_to_have_text(acked.inner_text())
    expect(page.locator(".edge.moving")).to_have_count(2)
    expect(page.locator(".node.hot .name")).to_have_text("slow")
    expect(page.locator("#charts polyline").first).to_be_attached()
    expect(page.locator("#health")).to_have_text("healthy")
    expect(page.locator("#trees")).to_contain_text(MARKUP)
    expect(page.locator("#errors")).to_contain_text(MARKUP)
    expect(page.locator("#components")).to_contain_text("<i>picky")
    expect(page.locator("main img, #injected")).to_have_count(0)
    expect(page.locator("#components .task")).to_have_count(2)


def test_a_page_of_another_origin_cannot_act(stage):
    with stage.browser.new_page() as page:
        assert page.goto(f"{stage.origin}/").status == 401
        page.goto("about:blank")
        target = f"{stage.origin}/api/action?token={stage.token}"
        page.set_content(f'<form method="post" action="{target}">')
        with page.expect_response(f"{stage.origin}/api/action*") as response:
            page.evaluate("document.forms[0].submit()")
        assert response.value.status == 403


def test_a_plain_spouts_failed_tuples_have_their_values(page):
    failed = page.locator("#trees details", has_text="It was not in the sample").locator(".gist")
    # Only one that was emitted before anyone looked may lack them.
    expect(failed.filter(has_text=MARKUP).nth(2)).to_be_attached()
    for values in failed.all_inner_texts()[:2]:
        assert is_refused(int(re.match(r'{"n": (\d+), "text": "<img', values)[1]))


def test_an_open_tree_stays_put_and_the_keyboard_works(page):
    summary = page.locator("#trees summary").first.element_handle()
    summary.press("Space")
    offset = (
        "it => it.getBoundingClientRect().top - it.closest('.card').getBoundingClientRect().top"
    )
    before = summary.evaluate(offset)
    expect(page.get_by_role("button", name=re.compile("Show .* new tree"))).to_be_visible()
    assert summary.evaluate(offset) == before
    assert summary.evaluate("it => it.parentElement.open")
    assert_legible(page)
    page.keyboard.press("Escape")
    expect(page.locator("#trees details[open]")).to_have_count(0)
    assert summary.evaluate("it => it.parentElement.previousElementSibling !== null")

    page.locator(".node", has_text="slow").press("Space")
    expect(page.locator("#charted")).to_have_text("slow")
    page.get_by_role("button", name="Kill…").press("Space")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert_legible(page)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.get_by_role("button", name="Deactivate").press("Space")
    expect(page.locator("#toggle")).to_have_text("Activate")
    page.keyboard.press("Space")
    expect(page.locator(".notice")).to_contain_text("Activated.")
    page.keyboard.press("Escape")
    expect(page.locator(".notice")).to_have_count(0)


def test_the_buttons_aim_at_the_chosen_topology_before_it_has_answered(stage, page):
    expect(page.locator("#topologies option", has_text="shop")).to_be_attached()
    page.evaluate("""() => {
        const [picker, toggle, kill] = document.querySelectorAll("#topologies, #toggle, #kill");
        picker.value = "shop";
        picker.dispatchEvent(new Event("change"));
        toggle.click();
        kill.click();
    }""")
    expect(page.get_by_role("dialog")).to_contain_text("Kill shop?")
    press(page, "Cancel")
    expect(page.locator(".notice")).to_contain_text("Deactivated.")
    assert (stage.shop.ask("overview").active, stage.busy.ask("overview").active) == (False, True)
    press(page, "Activate")
    expect(page.locator("#health")).to_have_text("healthy")


def test_a_topology_that_was_paused_meanwhile_shows_no_rates_and_empty_panels_say_why(stage, page):
    expect(page.locator(".edge.moving")).to_have_count(2)
    choose(page, "shop")
    page.get_by_label("Only trouble").check()
    expect(page.locator("#trees .empty")).to_contain_text("“Only trouble” hides the rest")
    page.get_by_label("Only trouble").uncheck()
    expect(page.locator("#letters .empty")).to_contain_text("None are waiting")
    with page.expect_response("**/api/view?name=shop*"):  # `busy` has no fresh reading any more
        stage.busy.ask("deactivate")
    wait_until(
        lambda: (
            not any(e.pending for it in stage.busy.ask("overview").reports for e in it.executors)
        )
    )
    choose(page, "busy")
    assert page.locator(".rate").all_inner_texts() == ["0/s", "0/s"]
    expect(page.locator("#trouble")).to_contain_text("Inactive: its spouts are paused")


def test_reload_and_back_keep_the_topology_and_the_filter(stage, page):
    def assert_shows(name, component):
        expect(page.get_by_label("Topology", exact=True)).to_have_value(name)
        expect(page.locator("#charted")).to_have_text(component)
        expect(page.get_by_label("Only trouble")).to_be_checked()

    page.get_by_label("Only trouble").check()
    choose(page, "shop")
    page.locator(".node", has_text="price").click()
    page.reload()
    assert_shows("shop", "price")
    page.goto("about:blank")
    page.go_back()
    assert_shows("shop", "price")
    page.go_back()
    assert_shows("busy", "numbers")
    expect(page.locator("#trees .calm").first).to_be_attached()
    expect(page.locator("#trees .calm:visible")).to_have_count(0)


def test_long_names_can_be_told_apart_and_nothing_is_out_of_sight(page):
    choose(page, "wide")
    expect(page.locator("#trees .empty")).to_have_text("Its spouts are emitting nothing just now.")
    for name in LONG_NAMES[-2:]:
        expect(page.locator("#errors summary b", has_text=name).first).to_be_visible()
    for width in (1280, 1024):
        page.set_viewport_size({"width": width, "height": 720})
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")
        assert sorted(page.locator(".node .name").all_inner_texts()) == LONG_NAMES
        cut = page.locator(".name, summary b, tbody th, .scroll, #graph").evaluate_all(
            """all => all.filter(it => it.scrollWidth > it.clientWidth + 1
                || parseFloat(getComputedStyle(it).fontSize) < 12).map(it => it.textContent)"""
        )
        assert cut == []
        boxes = page.locator(".node").evaluate_all(
            "all => all.map(it => it.getBoundingClientRect())"
        )
        assert all(it["left"] >= 0 and it["right"] <= width and it["width"] > 170 for it in boxes)
        for one, other in combinations(boxes, 2):
            assert abs(one["x"] - other["x"]) > 176 or abs(one["y"] - other["y"]) > one["height"]


def test_a_refusal_is_in_view_from_the_foot_of_the_page_and_can_be_closed(page):
    choose(page, "wide")
    page.locator("#errors").scroll_into_view_if_needed()
    held = []
    page.route("**/api/action", lambda route: held.append(route))
    press(page, "Rebalance…")
    assert page.get_by_role("dialog").evaluate("it => it.scrollHeight <= it.clientHeight")
    press(page, "Rebalance")
    page.keyboard.press("Escape")
    wait_until(lambda: page.get_by_role("dialog").is_hidden() and held)[0].continue_()
    notice = page.locator(".notice", has_text="There is nothing to change")
    expect(notice).to_be_in_viewport(ratio=1)
    assert page.evaluate("scrollY") > 1000
    assert_legible(page)
    press(notice, "Close")
    expect(page.locator(".notice")).to_have_count(0)


def test_dead_letters_are_shown_sent_again_and_discarded(stage, page):
    choose(page, "shop")
    items = ["fig 1", "fig 2", "fig 3", "broken", "pear"]
    stage.shop.append("orders.jsonl", *[{"item": it, "ts": 1700000000} for it in items])
    letters, groups = page.locator("#letter-list li"), page.locator("#letter-groups li")
    expect(page.locator("#letter-count")).to_have_text("4")
    expect(page.locator("#letter-link")).to_have_text("4 dead letters")
    for item in items[:3]:
        letter = letters.filter(has_text=f'{{"item": "{item}", "ts": 1700000000}}')
        expect(letter).to_contain_text(f"no price for '{item}'")
    expect(letters.filter(has_text='"broken"')).to_contain_text("it is in pieces")
    expect(page.locator("#progress")).to_contain_text(
        re.compile(
            "orders lag.*caught up.*minutes watermark.*held by.*Last checkpoint.*(s ago|up to date)"
        )
    )
    figs = groups.filter(has_text="no price for")
    figs.locator(".group").click()
    expect(letters).to_have_count(3)
    assert_legible(page)

    (stage.shop.folder / "mended").touch()
    press(figs, "Send again")
    expect(page.locator(".notice")).to_contain_text("Sent 3 dead letters again.")
    expect(groups).to_have_text([re.compile("1 price .*it is in pieces")])
    press(groups, "Discard…")
    press(page, "Cancel")
    assert stage.shop.ask("overview").dead_letters == 1
    press(groups, "Discard…")
    expect(page.get_by_role("dialog")).to_contain_text("Discard 1 dead letter of shop?")
    press(page, "Discard")
    expect(page.locator("#letters .empty")).to_contain_text("None are waiting")
    assert stage.shop.ask("overview").dead_letters == 0


def test_a_suspended_worker_supervisor_or_server_brings_a_warning(stage, page):
    trouble, health = page.locator("#trouble"), page.locator("#health")
    with suspended(stage.busy.ask("overview").workers[1].pid):
        expect(trouble).to_contain_text("worker 1 has not answered")
        expect(health).to_have_text("worker silent")
    with suspended(stage.busy.process.pid):
        expect(trouble).to_contain_text("'busy' is suspended")
    expect(health).to_have_text("healthy")
    with suspended(stage.ui.pid):
        expect(trouble).to_contain_text("server does not answer")
        expect(trouble).to_contain_text("The figures below are from")
        expect(health).to_have_text("no answer")
        expect(page.get_by_role("button", name="Kill…")).to_be_disabled()
        assert_legible(page)
    expect(health).to_have_text("healthy")


def test_rebalance_advises_in_the_pages_terms_and_keeps_the_numbers(stage, page):
    refusal, workers = page.locator("#refusal"), page.get_by_label("Workers")
    press(page, "Rebalance…")
    press(page, "Rebalance")
    expect(refusal).to_contain_text("There is nothing to change")
    workers.fill("5000")
    page.get_by_label("<i>picky").fill("2")
    press(page, "Rebalance")
    expect(refusal).to_have_text("That is too many workers: there can be at most 1,024.")
    expect(workers).to_have_value("5000")
    workers.fill("2")
    press(page, "Rebalance")
    expect(refusal).to_contain_text("Tick “Accept losses” to accept that")
    expect(refusal).to_be_in_viewport()
    assert_legible(page)
    page.get_by_label("Accept losses").check()
    press(page, "Rebalance")
    expect(page.locator(".notice")).to_contain_text("Rebalanced. It has 4 executors on 2 workers.")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#components .executor")).to_have_count(2)


def test_the_page_follows_a_reload_and_more_tasks(stage, page):
    choose(page, "shop")
    page.locator(".node", has_text="minutes").click()
    bolts = {**stage.shop.topology["bolts"], "audit": function("missing", "orders", ["item", "ts"])}
    stage.shop.save(bolts=bolts)
    press(page, "Reload…")
    press(page, "Reload")
    expect(page.locator("#refusal")).to_contain_text("missing")
    stage.shop.save(bolts=bolts | {"audit": function("price", "orders", ["item", "ts"])})
    press(page, "Reload")
    expect(page.locator(".notice")).to_contain_text("Reloaded.")
    expect(page.locator(".node")).to_have_count(4)
    expect(page.locator(".edge")).to_have_count(3)
    expect(page.locator("#charted")).to_have_text("minutes")

    press(page, "Rebalance…")
    page.get_by_label("audit").fill("2")
    press(page, "Rebalance")
    expect(page.locator(".node", has_text="audit")).to_contain_text("bolt ×2")
    expect(page.locator("#components .executor")).to_have_count(2)

    def shows_a_tree_through_audit():
        stage.shop.append("orders.jsonl", {"item": "plum", "ts": 1700000001})
        return page.locator("#trees .step", has_text=re.compile(r"audit\[[12]\]")).count()

    wait_until(shows_a_tree_through_audit)


def test_a_topology_that_ends_stays_on_show_with_a_lasting_notice(stage, page, tmp_path):
    with topologies.shop(tmp_path, "doomed") as doomed:
        choose(page, "doomed")
        doomed.append("orders.jsonl", {"item": "bomb", "ts": 0})
        notice = page.locator(".notice", has_text="It ended with status 1")
        expect(notice).to_contain_text("the price list is gone")
        assert doomed.process.wait() == 1
    with page.expect_response(lambda it: "/topologies" in it.url and "doomed" not in it.json()):
        pass
    expect(page.get_by_label("Topology", exact=True)).to_have_value("doomed")
    expect(page.locator("#health")).to_have_text("not running")
    expect(page.get_by_role("button", name="Deactivate")).to_be_disabled()
    page.reload()
    expect(notice).to_contain_text("the price list is gone")

    (doomed.folder / "orders.jsonl").unlink()
    shutil.rmtree(doomed.folder / "state")
    with doomed:
        expect(page.locator("#health")).to_have_text("healthy")
        expect(notice).to_be_visible()
        press(page, "Kill…")
        press(page, "Kill")
        expect(page.locator(".notice")).to_have_text([re.compile("It ended with status 0")])
        assert doomed.process.wait() == 0
