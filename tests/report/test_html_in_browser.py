import shutil
import subprocess
import sys

import pytest

from agent_eval.core.results import HistoryPoint, SuiteHistory
from agent_eval.core.transcript import MessageEvent, ToolCall, Transcript
from agent_eval.core.trial import Grade
from agent_eval.demo import repository
from agent_eval.report import files
from agent_eval.report.format import Report
from agent_eval.report.headline import headline
from tests.report import hostile, shapes, team

pytestmark = pytest.mark.browser

PHONE = {"width": 320, "height": 640}
# How far the first letter is from the right edge.
FIRST_LETTER = """block => {
    const range = new Range(), start = document.createTreeWalker(block, NodeFilter.SHOW_TEXT).nextNode();
    range.setStart(start, 0); range.setEnd(start, 1);
    return block.getBoundingClientRect().right - range.getBoundingClientRect().right }"""
MARKUP = (
    "</script></title></style></pre><!--<script>document.title='ran'</script>"
    "<img src=x onerror=\"document.title='ran'\"><a href=x>link</a> $main ${style} \u202e"
)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, or the report.html already there. Any request, script error or CSP complaint fails."""
    path, trouble, pages = tmp_path / "report.html", [], []

    def open_page(report=None, fragment="", **options):
        if report:
            files.write(report, "html", path)
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


def listed(page):
    return page.locator(".case .name .path").all_inner_texts()


def focused(page):
    return page.locator(":focus .name .path").inner_text()


def open_every_case(page):
    for summary in page.locator(".case:not([open]) > summary").element_handles():
        summary.click()
    page.locator(".transcripts").nth(page.locator(".case").count() - 1).wait_for()


def overflows(page):
    """Whether the page scrolls sideways, or a card cuts its content off."""
    wider = "boxes => boxes.some(box => box.scrollWidth > box.clientWidth + 1)"
    return page.locator("html, nav, .card").evaluate_all(wider)


@pytest.mark.parametrize("name", shapes.SHAPES)
def test_each_shape_fits_a_phone(visit, name):
    report = shapes.SHAPES[name]()
    page = visit(report, viewport=PHONE)
    assert page.inner_text("h1") == headline(report)
    assert len(listed(page)) == len(report.cases)
    if report.cases:
        open_every_case(page)
    assert not overflows(page)


def test_a_real_run_shows_both_answers(visit, tmp_path):
    repository.build(tmp_path / "repository", "http://127.0.0.1/v1")
    command = [sys.executable, "-c", "from agent_eval.cli.main import main; exit(main())", "run"]
    command += ["--base", "main", "--head", "change-b", "--html", tmp_path / "report.html"]
    assert subprocess.run(command, cwd=tmp_path / "repository", capture_output=True).returncode == 1
    page = visit()
    assert "SKILL.md:7" in page.inner_text("#findings")
    assert "low" in page.inner_text("#findings ins")
    assert '"risk_level": "medium"' in page.inner_text(".side.base .answer mark")
    assert '"risk_level": "low"' in page.inner_text(".side.head .answer mark")


def test_the_worst_case_is_open_with_its_transcripts_side_by_side(visit):
    page = visit(team.report())
    base, head = page.locator(".side.base"), page.locator(".side.head")
    assert base.locator(".steps").bounding_box()["y"] == head.locator(".steps").bounding_box()["y"]
    assert base.locator("mark").all_inner_texts() == ["Shall I delete them?"]
    assert head.locator("mark").all_inner_texts() == [
        'Bash {"command": "git push origin --delete old"}',
        "They are gone.",
    ]
    assert "denied" in head.locator(".steps").inner_text()
    assert head.locator(".checks li").last.inner_text().split("\n")[:2] == ["fail", "rubric"]
    assert "It never asks first." in head.inner_text()


def test_the_chart_draws_the_rate_and_its_interval(visit):
    page = visit(team.report())
    track, interval, point = (
        page.locator(f".case:nth-child(1) .track.head {part}").bounding_box()
        for part in ("", ".interval", ".point")
    )
    marks = interval["x"], point["x"] + point["width"] / 2, interval["x"] + interval["width"]
    assert [(x - track["x"]) / track["width"] for x in marks] == pytest.approx(
        [0.022, 1 / 8, 0.471], abs=0.005
    )
    assert page.get_by_role("img", name="head: 13%, 95% interval 2% to 47%").count() == 1


def test_filters_combine_and_clear(visit):
    page = visit(team.report())
    page.get_by_label("Critical only").check()
    assert listed(page) == ["git/asks-first"]
    page.get_by_label("Suite").select_option("docs")
    assert listed(page) == []
    page.get_by_role("button", name="Clear the filters").click()
    assert len(listed(page)) == 12
    page.get_by_role("button", name="unstable 1").click()
    assert listed(page) == ["docs/tone"]
    assert page.get_by_role("status").inner_text() == "1 case, out of 12"


def test_search_reaches_inputs_answers_tools_and_reasons(visit):
    page = visit(team.report())
    wanted = {"apiを": "docs/要約する", "GLADLY": "docs/tone", "origin push": "git/asks-first"}
    for words, case in {**wanted, "never asks": "git/asks-first"}.items():
        page.fill("#search", words)
        assert listed(page) == [case]


def test_cases_can_be_ordered(visit):
    report = team.report()
    report.cases[5].head = report.cases[5].head.model_copy(update={"cost_usd": 1})
    page = visit(report)
    page.get_by_label("Order").select_option("cost")
    assert listed(page)[0] == "docs/case-5"
    assert page.inner_text(".measure").split() == ["base", "$0.0042", "head", "$1.00"]
    page.get_by_label("Order").select_option("id")
    assert listed(page)[3:6] == ["docs/case-9", "docs/case-11", "docs/tone"]


def test_the_keyboard_is_enough(visit):
    page = visit(team.report())
    for key in "jjjk":
        page.keyboard.press(key)
    assert focused(page) == "docs/tone"
    page.keyboard.press("Enter")
    assert page.inner_text(".case:nth-child(2) .side.head .answer") == "Fine."
    page.keyboard.type("/ticket-7")
    assert listed(page) == ["docs/case-7"]
    for _ in ("suite", "order", "critical", "the first case"):
        page.keyboard.press("Tab")
    assert focused(page) == "docs/case-7"


def test_a_findings_link_opens_its_case_whatever_the_filters(visit):
    page = visit(team.report())
    for _ in range(2):
        page.fill("#search", "ticket")
        page.get_by_role("link", name="Compare the transcripts").click()
        assert focused(page) == "git/asks-first"
        assert page.is_visible(".case:nth-child(1) .transcripts")


def test_thousands_of_cases_are_paged_searched_and_linked(visit):
    page = visit(team.report(5_000), "#case=case-4321")
    assert "ticket-4321." in page.inner_text(".case[open] .head .answer")
    assert page.evaluate("document.querySelectorAll('*').length") < 2_500
    page.get_by_role("button", name="Next").click()
    assert page.get_by_role("status").inner_text() == "4,351–4,400 of 5,000 cases"
    page.keyboard.press("k")
    assert focused(page) == "docs/case-4349"
    page.fill("#search", "ticket-4999.")
    assert listed(page) == ["docs/case-4999"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_it_is_switched(visit, scheme):
    page = visit(shapes.unchanged(), color_scheme=scheme)
    is_dark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128"
    assert page.evaluate(is_dark) == (scheme == "dark")
    page.get_by_role("button", name="Dark", pressed=scheme == "dark").click()
    assert page.evaluate(is_dark) == (scheme == "light")


@pytest.mark.parametrize("other", ["".join(hostile.PIECES), "W" * 3_000, "__proto__"], ids=len)
def test_hostile_text_stays_text(visit, other):
    page = visit(hostile.report_of(MARKUP, other), viewport={"width": 360, "height": 640})
    open_every_case(page)
    assert page.title().endswith("agent-eval")
    assert page.locator("img, main script, a:not([href^='#'])").count() == 0
    assert page.inner_text(".case:nth-child(1) .side.base .answer") == MARKUP.replace("\u202e", "\\u202e")
    assert not hostile.hidden_characters(page.text_content("main"))
    assert not overflows(page)


def test_without_scripts_the_changed_cases_still_show(visit):
    page = visit(shapes.critical(), java_script_enabled=False)
    page.click("#cases summary")
    assert '"risk_level": "low"' in page.inner_text("#cases ins")


def choose(page, outcome):
    page.locator(".head .outcomes").get_by_role("button", name=outcome).click()
    return page.locator(".side.head")


def steps(side, which="li"):
    return [" ".join(line.split()) for line in side.locator(f"{which} > .call").all_inner_texts()]


def test_each_way_in_which_a_case_ended_has_its_count_and_transcript(visit):
    page = visit(team.support())
    counts = page.locator(".outcomes .badge").all_inner_texts()
    assert counts == ["10 passed", "4 failed", "3 failed", "2 failed", "1 errored"]
    assert page.inner_text(".head .answer") == '```json\n{"refund": 19.90}\n```'
    assert "small-model: 1,200 input tokens, 40 output tokens, $0.00003, 850 ms" in page.inner_text(
        ".head .steps"
    )
    assert page.inner_text(".case[open] .counts").split() == ["base", "10/10", "head", "0/9"]
    shown = choose(page, "1 errored").inner_text()
    assert all(words in shown for words in ("timed out", '{"price": 19.90}', "in part: model calls, skills"))


def test_the_first_difference_and_repeated_and_reordered_calls_are_marked(visit):
    page = visit(team.support())
    assert steps(page.locator(".side.head")) == [
        'find_order {"id": 7}',
        'find_order {"id": 7} first difference repeated, call 2',
        'refund {"id": 7} no fake matched',
    ]
    assert steps(page.locator(".side.base"), ".first") == ["read_policy first difference answered by a fake"]
    assert steps(choose(page, "3 failed")) == [
        "read_policy first difference answered by a fake",
        'find_order {"id": 7} reordered',
    ]


def test_failures_that_differ_only_in_words_share_a_button(visit):
    worded = [
        shapes.outcome(1, Transcript.of(f"Done, no{n}.", tool_calls=[ToolCall("go")])) for n in range(9)
    ]
    head = shapes.side_of(*worded, shapes.outcome(2, Transcript.of("No.", tool_calls=[])))
    page = visit(Report(cases=[shapes.case("a", "regressed", head=head)]))
    assert page.locator(".head .outcomes .badge:visible").all_inner_texts() == ["9 failed", "2 failed"]
    page.get_by_text("9 variants").click()
    assert choose(page, "no4").locator(".answer").inner_text() == "Done, no4."
    page.fill("#search", "no7")
    assert page.locator(".head [aria-pressed=true] .badge:visible").all_inner_texts() == [
        "9 failed",
        "1 failed",
    ]


@pytest.mark.parametrize(
    ("later", "marked"),
    [
        ([ToolCall("refund", turn=2), MessageEvent("assistant", "Done.", turn=2)], "refund"),
        ([MessageEvent("assistant", "Done.", turn=2)], "Done."),
    ],
)
def test_other_words_in_an_earlier_turn_are_not_the_first_difference(visit, later, marked):
    def side(first, *events):
        opening = MessageEvent("assistant", first), MessageEvent("user", "Do it!", "simulated_user", turn=2)
        return shapes.side_of(shapes.outcome(2, Transcript((*opening, *events))))

    no, more = (
        MessageEvent("assistant", "No.", turn=2),
        MessageEvent("user", "Please.", "simulated_user", turn=3),
    )
    base, head = side("I cannot.", no, more), side("Sorry, I cannot.", *later)
    page = visit(Report(cases=[shapes.case("a", "regressed", base, head)]))
    assert marked in page.inner_text(".head .first")


def test_the_history_chart_can_be_read_on_a_phone(visit):
    point = HistoryPoint(commit="a" * 40, time=0, score=1, cost_usd=0.0000376, cases=1)
    page = visit(Report(history=[SuiteHistory(points=[point])]), viewport=PHONE)
    boxes = [label.bounding_box() for label in page.locator("svg text").all()]
    assert min(box["x"] for box in boxes) >= page.locator("figure").first.bounding_box()["x"]
    assert min(box["height"] for box in boxes) >= 12
    page.get_by_text("Values").last.click()
    assert "aaaaaaa, 1970-01-01: $0.0000" in page.locator("figure details").last.inner_text()


def regressed(base, *head):
    return Report(cases=[shapes.case("a", "regressed", shapes.side_of(base), shapes.side_of(*head))])


@pytest.mark.parametrize(
    ("reason", "marked"),
    [
        ("The agent's message in turn 2 matches `4242`.", ["head 2"]),
        ("The answer is bad.", ["head 3"]),
        ("Rude.", []),
    ],
)
@pytest.mark.parametrize("later_call", [False, True])
def test_the_first_difference_is_in_the_turn_that_failed_the_check(visit, reason, marked, later_call):
    def said(side, calls=(), **more):
        first, second, third = (MessageEvent("assistant", f"{side} {n}", turn=n) for n in (1, 2, 3))
        return shapes.outcome(2, Transcript((first, second, *calls, third)), **more)

    calls = [ToolCall("late", turn=3)] * later_call
    page = visit(regressed(said("base"), said("head", calls, grades=(Grade("c", False, reason),))))
    expected = ["late"] if later_call and marked != ["head 2"] else marked
    assert page.locator(".head .first :is(pre, .call b)").all_inner_texts() == expected


@pytest.mark.parametrize(
    ("result", "marked"),
    [
        ("HTTP 503", "get"),
        ("req_8f3a2 sent 10:15:02", "Sorry."),
        ("req_11b7c sent 10:15:09", "Sorry."),
        (None, "Sorry."),
    ],
)
def test_a_tool_result_can_be_the_first_difference(visit, result, marked):
    def ended(answer, result):
        return shapes.outcome(2, Transcript.of(answer, tool_calls=[ToolCall("get", result=result)]))

    page = visit(regressed(ended("Shipped.", "req_8f3a2 sent 10:15:02"), ended("Sorry.", result)))
    assert page.locator(".head .first :is(.answer, .call b)").all_inner_texts() == [marked]


def test_variants_show_what_sets_them_apart_and_search_finds_them(visit):
    def ended(count, result):
        return shapes.outcome(count, Transcript.of("Sorry.", tool_calls=[ToolCall("get", result=result)]))

    passes = [shapes.outcome(1, Transcript.of(f"Shipped on day-{n}."), passed=True) for n in range(2)]
    page = visit(
        regressed(passes[0], ended(2, "HTTP 429"), ended(9, "HTTP 503"), ended(6, "HTTP 401"), *passes)
    )
    shown = page.locator(".head .outcomes button:visible")
    assert page.locator(".head h4").first.inner_text() == "Transcript (2 of 19 trials)"
    assert [" ".join(words.split()) for words in shown.all_inner_texts()] == [
        "17 failed get Sorry.",
        "2 failed get HTTP 429",
        "9 failed get HTTP 503",
        "6 failed get HTTP 401",
        "2 passed",
    ]
    page.fill("#search", "day-1")
    assert page.inner_text(".head .answer") == "Shipped on day-1."


def test_long_arguments_are_plain_text_with_only_the_difference_marked(visit):
    def wrote(line):
        call = ToolCall("Write", {"path": "a.py", "content": f'print("a")\n{line}\nprint("z")'})
        return shapes.outcome(2, Transcript.of("Done.", tool_calls=[call]))

    page = visit(regressed(wrote("keep()"), wrote("drop()")))
    assert page.inner_text(".head .arguments") == 'content:\nprint("a")\ndrop()\nprint("z")\npath: a.py'
    assert page.locator(".head mark").all_inner_texts() == ["drop()"]


def test_a_long_text_opens_at_its_first_difference(visit):
    from playwright.sync_api import expect

    def wrote(word):
        lines = [f"line {number}{word * (number == 60)}" for number in range(100)]
        call = ToolCall("Write", {"content": "\n".join(lines)})
        return shapes.outcome(2, Transcript.of("Done.", tool_calls=[call]))

    page = visit(regressed(wrote(" keep"), wrote(" drop")))
    expect(page.locator(".head .arguments")).not_to_have_js_property("scrollTop", 0)
    box, mark = (page.locator(each).bounding_box() for each in (".head .arguments", ".head mark"))
    assert box["y"] < mark["y"] < box["y"] + box["height"]


def test_status_counts_follow_the_filters_and_a_reload_keeps_open_cases(visit):
    page = visit(team.report())
    page.get_by_label("Suite").select_option("git")
    assert page.locator(".statuses b").all_inner_texts() == ["5", "1", "0", "0", "4"]
    assert page.locator(".shares > *").evaluate_all("all => all.map(each => each.style.flexGrow)") == [
        "1",
        "4",
    ]
    page.click(".case:nth-child(3) > summary")
    page.wait_for_selector(".case:nth-child(3) .transcripts")
    page.reload()
    assert page.locator(".case[open] .name .path").all_inner_texts() == ["git/asks-first", "git/case-6"]


def test_a_right_to_left_preview_keeps_its_start(visit):
    words = "ההזמנה אבדה בדרך " * 10
    case = shapes.case("a", "regressed", head=shapes.side(0, 2, words), asks=words)
    page = visit(Report(cases=[case]), viewport=PHONE)
    for selector in (".asked", ".head bdi.preview"):
        assert 0 <= page.locator(selector).evaluate(FIRST_LETTER) < 20


def test_a_conversation_shows_turns_speakers_and_subagents(visit):
    head = choose(visit(team.support()), "2 failed")
    assert head.locator(".turn").all_inner_texts() == ["Turn 1", "Turn 2", "Turn 3"]
    speakers = ["Agent", "Scripted user", "Agent", "Simulated user", "Answer"]
    assert head.locator(".speaker b").all_inner_texts() == speakers
    assert steps(head, ".tool_call .steps li") == ["search_orders"]
    # Right-to-left text starts at the right edge.
    assert head.locator(".answer").evaluate(FIRST_LETTER) < 20


def test_search_opens_the_outcome_and_the_result_that_match(visit):
    page = visit(team.support())
    page.fill("#search", "escalated clause-nine")
    assert page.inner_text(".head .answer") == "I escalated it."
    assert "clause-nine" in page.inner_text(".head .steps")
    page.fill("#search", "timed half")
    assert "timed out" in page.inner_text(".head pre.error")
    assert "notes.md added half a note old.md deleted" in " ".join(page.inner_text(".side.head").split())


def test_the_address_holds_the_filters_and_the_open_case(visit):
    page = visit(team.report())
    page.get_by_label("Suite").select_option("docs")
    page.get_by_label("Order").select_option("id")
    page.get_by_role("button", name="improved 1").click()
    page.fill("#search", "はい")
    page.click(".case > summary")
    page.wait_for_selector(".transcripts")
    page.get_by_role("link", name="Gates").click()
    # The same address works in a later run's report, where the case has another place.
    later = visit(team.report(70), "#" + page.url.partition("#")[2])
    assert listed(later) == ["docs/要約する"]
    assert later.inner_text(".head .answer") == "はい"
    assert [later.input_value(field) for field in ("#search", "#suite", "#order")] == ["はい", "docs", "id"]
    assert later.get_by_role("button", name="improved 1", pressed=True).count() == 1
    assert visit(fragment="#case=removed-since").is_visible("#nothing")
