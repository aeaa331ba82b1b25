"""Tests what the report shows in headless Chromium, and checks its numbers against DuckDB's."""

import json
import os
import shutil
import subprocess

import polars as pl
import populace
import pytest
from conftest import POPULACE, ROOT, RUNS
from playwright.sync_api import expect, sync_playwright
from scipy import stats

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync""".split()
PAGES = ["society", "network", "people", "talk", "answers", "person/3"]
HOSTILE = [
    "</script><script>window.ran=1</script>",
    "<img src=x onerror=window.ran=1>",
    "<a href='x'>Ann</a> $x^$ &lt;",
    "\x1b[2J\x1b]0;title\x07\x9b31m\u202eBo",
    "=HYPERLINK(1)",
]


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "install Chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def view(browser, tmp_path):
    """Opens a run's report. The test fails on any message in the console, or any request."""
    page = browser.new_page()
    faults = []
    file = tmp_path / "report.html"
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "request",
        lambda request: request.url.startswith(file.as_uri()) or faults.append(request.url),
    )

    def view(run, **options):
        page.goto(run.report(file, **options).as_uri())
        page.wait_for_selector("nav")
        return page

    yield view
    page.close()
    assert not faults


def go(page, name):
    page.evaluate(
        """name => new Promise(done => {
        if (location.hash === "#" + name) done();
        addEventListener("hashchange", () => setTimeout(done), { once: true });
        location.hash = name;
    })""",
        name,
    )


def cells(page, table):
    return page.locator(f"#{table} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def drawn(page, index=0):
    return page.locator(".js-plotly-plot").nth(index).evaluate("box => box.data.at(-1)")


def show_all(page):
    while (more := page.get_by_role("button", name="Show more")).count():
        more.first.click()


@pytest.mark.parametrize("name", RUNS)
def test_every_page_opens_and_fits_a_phone(runs, view, name):
    page = view(populace.open(runs / name))
    page.set_viewport_size({"width": 380, "height": 700})
    for address in PAGES:
        go(page, address)
        text = page.locator("main").inner_text()
        assert text and not any(word in text for word in ("undefined", "NaN", "[object"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, address


def test_the_societys_numbers_are_duckdbs(runs, view):
    run = populace.open(runs / "hybrid")
    page = view(run)
    db = run.duckdb()
    show_all(page)
    events = db.sql("SELECT kind, format('{:,}', count(*)) FROM events GROUP BY kind").fetchall()
    assert {(kind, times) for kind, times, _ in cells(page, "events")} == set(events)
    for metric in page.evaluate("data.metrics"):
        query = "SELECT tick, value FROM metrics WHERE name = ? ORDER BY tick"
        assert [*map(tuple, metric["points"])] == db.execute(query, [metric["name"]]).fetchall()
    gini = db.sql("SELECT list(value ORDER BY tick) FROM metrics WHERE name = 'gini'")
    assert drawn(page, 1)["y"] == gini.fetchall()[0][0]
    tiles = db.sql("""SELECT (SELECT count(*) FROM agents), (SELECT count(*) FROM decisions),
        count(DISTINCT conversation), count(text) FROM utterances WHERE listener IS NOT NULL""")
    shown = page.locator(".tiles b").all_inner_texts()
    assert shown[:2] + shown[3:] == [f"{count:,}" for count in tiles.fetchall()[0]]

    go(page, "answers")
    questions = db.sql("""SELECT question, format('{:,}', count(*)) FROM decisions GROUP BY 1""")
    assert {(row[0], row[1]) for row in cells(page, "questions")} == set(questions.fetchall())
    for question in page.evaluate("data.summary.questions"):
        query = "SELECT source, count(*) FROM decisions WHERE question = ? GROUP BY source"
        assert question["sources"] == dict(db.execute(query, [question["name"]]).fetchall())
    means = db.sql("""SELECT question, count(*), avg(student_error), stddev(student_error)
        FROM calls WHERE student_error IS NOT NULL GROUP BY 1 HAVING count(*) > 1""").fetchall()
    errors = [
        (name, str(count), f"{mean:.3f} ± {stats.t.ppf(0.975, count - 1) * sd / count**0.5:.3f}")
        for name, count, mean, sd in means
    ]
    assert errors and set(errors) <= {
        (row[0], row[-3], row[-2]) for row in cells(page, "questions")
    }
    assert page.locator("main .warning").all_inner_texts() == run.warnings != []


def test_search_leads_to_a_persons_page_with_duckdbs_numbers(runs, view):
    run = populace.open(runs / "rules")
    page = view(run)
    db = run.duckdb()
    agent, name = db.sql(
        "SELECT agent, name FROM agents WHERE age > 30 LIMIT 1 OFFSET 99"
    ).fetchall()[0]
    page.get_by_role("link", name="People").click()
    page.locator("input[type=search]").fill(name.upper())
    assert [str(agent), name] in [row[:2] for row in cells(page, "people")][:3]
    page.locator(f"a[href='#person/{agent}']").click()
    expect(page.locator("#name")).to_have_text(name)
    energy = db.sql(f"SELECT list(energy ORDER BY tick) FROM states WHERE agent = {agent}")
    assert drawn(page)["y"] == pytest.approx(energy.fetchall()[0][0], rel=5e-4)
    show_all(page)
    ties = db.sql(f"""SELECT name, kind FROM ties t JOIN agents a ON a.agent = other
        WHERE t.agent = {agent} AND tick = 130""").fetchall()
    assert ties and sorted((row[0], row[1]) for row in cells(page, "ties")) == sorted(ties)
    events = db.sql(
        f"SELECT kind || ' ' || count(*) FROM events WHERE actor = {agent} GROUP BY kind"
    )
    shown = page.locator("#counts .chips > span").all_text_contents()
    assert sorted(shown) == sorted(text for (text,) in events.fetchall())
    assert page.locator("#story li").count() > 3


def test_the_slider_moves_the_network_through_time(runs, view):
    run = populace.open(runs / "rules")
    page = view(run)
    db = run.duckdb()
    go(page, "network")
    for place, tick in [(0, 0), (9, 63), (19, 130)]:
        page.locator("input[type=range]").fill(str(place))
        expect(page.locator("#tick")).to_have_text(str(tick))
        people, ties, pairs = db.sql(f"""SELECT (SELECT count(*) FROM states WHERE tick = {tick}),
            count(*), count(DISTINCT (least(agent, other), greatest(agent, other)))
            FROM ties WHERE tick = {tick}""").fetchall()[0]
        expect(page.locator("#caption")).to_contain_text(f"{people} people and {ties:,} directed")
        assert len(drawn(page)["x"]) == people and sum(drawn(page)["marker"]["color"]) == 2 * pairs
    for way in page.locator("option").all_inner_texts():
        page.locator("select").select_option(way)
        assert way in drawn(page)["hovertext"][0]


def test_a_decision_shows_its_prompt_and_probabilities(runs, view):
    run = populace.open(runs / "hybrid")
    page = view(run)
    for address, heading in [("answers", "model saw"), ("person/20", "would have seen")]:
        go(page, address)
        rows = page.locator("#decisions tbody tr")
        rows.filter(has_text="student" if "person" in address else "").first.locator(
            "button"
        ).click()
        dialog = page.locator("dialog")
        expect(dialog).to_contain_text(heading)
        decision = int(dialog.locator(".note").first.inner_text().split()[1].rstrip(":"))
        row = run.decisions.filter(decision=decision).collect().row(0, named=True)
        shown = cells(page, "probabilities")
        assert [line[0] for line in shown] == row["options"]
        assert [float(line[2][:-1]) / 100 for line in shown] == pytest.approx(
            row["probs"], abs=6e-4
        )
        prompt = page.locator("#prompt").text_content()
        if row["call"] is not None:
            assert prompt == run.calls.filter(call=row["call"]).collect()["prompt"].item()
        assert run.life(row["agent"])["name"].split()[0] in prompt
        page.keyboard.press("Escape")


def test_a_large_run_says_that_it_is_sampled(view, tmp_path):
    run = populace.run("town", mind="rules", agents=3000, ticks=2, out=tmp_path / "run")
    page = view(run, agent=[1, 2, 3, 4])
    assert {1, 2, 3, 4} <= set(page.evaluate("data.lives.map(life => life.agent)"))
    for address in ("network", "people", "talk"):
        go(page, address)
        expect(page.locator("main")).to_contain_text("sample")


def test_hostile_names_stay_text_in_the_page_the_terminal_and_a_plot(view, tmp_path):
    people = pl.DataFrame({"name": HOSTILE * 4, "club": HOSTILE * 4, "age": [30] * 20})
    changes = {"name": HOSTILE[0], "memory.kinds.good_week.text": HOSTILE[1] + HOSTILE[3]}
    run = populace.run(
        "town", people=people, set=changes, mind="rules", ticks=30, out=tmp_path / "a"
    )
    page = view(run)
    names = run.people()["name"].to_list()
    assert names[:3] == HOSTILE[:3]
    expect(page.locator("h1")).to_have_text(HOSTILE[0])
    for address in [*PAGES, "person/0", "person/1"]:
        go(page, address)
        assert page.locator("body img, main script, a[href=x]").count() == 0
    assert page.locator("#name").text_content() == HOSTILE[1]
    go(page, "people")
    assert [row[1] for row in cells(page, "people")] == names
    go(page, "network")
    page.locator("select").select_option("club on arrival")
    hover = "box => Plotly.Fx.hover(box, [{curveNumber: box.data.length - 1, pointNumber: 2}])"
    page.locator(".js-plotly-plot").evaluate(hover)
    expect(page.locator(".hovertext")).to_contain_text(HOSTILE[2])
    assert page.locator("svg a").count() == 0 and page.evaluate("window.ran") is None

    for words in ([], ["3"], ["3", "--json"], ["Nobody"]):
        done = subprocess.run([POPULACE, "show", run.path, *words], capture_output=True, text=True)
        printed = done.stdout + done.stderr
        assert printed and not set(printed) & set("\x1b\x07\x9b\u202e"), words
    assert run.life(3)["name"] == names[3]
    run.plot.by("mood", "club").figure.savefig(tmp_path / "plot.png")


def test_a_rebuilt_prompt_is_the_one_that_check_prints(view, tmp_path):
    world = ROOT / "tests/fixtures/pond.toml"
    page = view(populace.run(world, mind="rules", out=tmp_path / "run", checkpoint_every=7))
    rows = page.evaluate("data.decisions.rows.filter(row => row.agent === 4)")
    command = [POPULACE, "check", world, "--prompt", "4", "--json"]
    prompts = json.loads(subprocess.check_output(command))["prompts"]
    assert len(prompts) == 3
    for prompt in prompts:
        first = next(row for row in rows if row["question"] == prompt["question"])
        assert first["rebuilt"] == [prompt["system"], prompt["user"], prompt["begun"]]


def test_a_long_run_has_each_life_to_its_end_and_decisions_from_any_tick(view, tmp_path):
    run = populace.run("town", mind="rules", agents=30, ticks=4000, out=tmp_path / "run")
    page = view(run, decisions_from=3000)
    db = run.duckdb()
    spans = db.sql("SELECT agent, min(tick), max(tick), count(*) FROM states GROUP BY 1 ORDER BY 1")
    lives = """data.lives.map(life =>
        [life.agent, life.states.tick[0], life.states.tick.at(-1), life.samples])"""
    assert [*map(tuple, page.evaluate(lives))] == spans.fetchall()
    rows = page.evaluate("data.decisions.rows")
    assert rows and all(row["tick"] >= 3000 and row["rebuilt"] for row in rows)
    go(page, "people")
    show_all(page)
    left = db.sql("SELECT actor::text, tick::text FROM events WHERE kind IN ('death', 'departure')")
    assert (
        {(row[0], row[3]) for row in cells(page, "people") if row[3] != "–"}
        == set(left.fetchall())
        != set()
    )
