"""Tests fits to people's choices on rows whose true coefficients are known."""

import numpy as np
import polars as pl
import populace
import pytest
from conftest import MODEL, ROOT, command

WORLD = """format = 1
name = "shop"
ticks = 6
params = { price = 2, label = "plain" }

[population]
size = 4000
persona = "You are {first_name}, a {job} aged {age}."
attributes.age = { min = 18, max = 70, integer = true }
attributes.job = { values = ["nurse", "cook", "baker's boy"] }

[stats]
hunger = { start = "uniform(0, 10)", min = 0, max = 10 }

[cues]
starving = { when = "hunger > 8", text = "I am starving." }

[choices.buy]
ask = "A {label} pie costs {price}. Do you buy it?"
lead = "I say"
cues = ["starving"]
options.yes = { text = "yes" }
options.no = { text = "no" }

[choices.tip]
ask = "What do you tip?"
lead = "I tip"
options.nil = { text = "nothing", amount = 0 }
options.some = { text = "a little", amount = 5, when = "hunger < 9" }
options.much = { text = "a lot", amount = 10 }
"""
QUESTIONNAIRE = """format = 1
items.pets = { ask = "Do you have {option}?", several = ["a cat", "a dog, or two"] }
items.wants = { ask = "What matters?", lead = "To me,", ranking = ["love", "work", "fame"] }
items.cups = { ask = "How much tea?", lead = "I drink", number = { min = 0, max = 4 } }
items.mood = { ask = "How are you?", lead = "I am", scale = ["low", "fair", "high"] }
"""
TRUTH = {"age": 0.03, "price": -0.6, "hunger": 0.2, "starving": 1.0}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.toml").write_text(WORLD)
    (tmp_path / "q.toml").write_text(QUESTIONNAIRE)


def calibrate(rows, world="shop.toml", out="new.toml", **flags):
    flags = {"mind": "rules", "folds": 3, "progress": False} | flags
    return populace.calibrate(world, rows, out=out, **flags)


def shoppers(people, each=1, spread=0.0, seed=1):
    random = np.random.default_rng(seed)
    size = people * each
    rows = pl.DataFrame(
        {
            "person": np.repeat(np.arange(people), each),
            "age": np.repeat(random.integers(18, 71, people), each),
            "job": np.repeat(random.choice(["Nurse", "cook", "baker's boy"], people), each),
            "price": random.integers(1, 5, size),
            "hunger": random.uniform(0, 10, size),
        }
    )
    leanings = np.repeat(random.normal(0, spread, people), each)
    chances = 1 / (1 + np.exp(-true_logits(rows) - leanings))
    return rows.with_columns(buy=np.where(random.random(size) < chances, "yes", "no"))


def true_logits(rows):
    values = rows.with_columns(starving=pl.col("hunger") > 8)
    level = -1.0 + 0.8 * (rows["job"] == "baker's boy").to_numpy()
    return level + sum(size * values[term].to_numpy() for term, size in TRUTH.items())


def coefficients(result, option, question=None):
    rows = result.coefficients.filter(option=option)
    return dict((rows.filter(question=question) if question else rows)["term", "logit"].rows())


def losses(result):
    return dict(result.scores["predictor", "log_loss"].rows())


def test_known_coefficients_are_recovered_and_the_world_follows_them():
    result = calibrate(shoppers(30000))
    found = coefficients(result, "yes")
    assert {term: found[term] for term in TRUTH} == pytest.approx(TRUTH, rel=0.1)
    assert found['job == "baker\'s boy"'] - found["job == 'cook'"] == pytest.approx(0.8, abs=0.08)
    assert "buy_leaning" not in found and "beats a constant" in result.verdicts["buy"]

    run = populace.run(
        "new.toml", mind="rules", ticks=1, set={"price": 3.5}, out="r", progress=False
    )
    decisions = run.decisions.filter(question="buy").collect().join(run.people(0), "agent")
    expected = 1 / (1 + np.exp(-true_logits(decisions.with_columns(price=3.5))))
    assert np.abs(decisions["probs"].list.first().to_numpy() - expected).max() < 0.03
    sources = run.decisions.select("question", "source").unique().collect()
    assert dict(sources.rows()) == {"buy": "fit", "tip": "rules"}


def test_a_lasting_spread_is_recovered_and_given_to_the_agents():
    rows = shoppers(2000, each=8, spread=1.5)
    result = calibrate(rows)
    found = coefficients(result, "yes")
    assert found["buy_leaning"] == pytest.approx(1.5, abs=0.1)
    assert found["price"] == pytest.approx(TRUTH["price"], abs=0.05)
    assert losses(result)["fit"] < losses(result)["logit"] - 0.03

    run = populace.run("new.toml", mind="rules", ticks=1, out="r", progress=False)
    decisions = run.decisions.filter(question="buy").collect().join(run.people(0), "agent")
    chances = decisions["probs"].list.first().to_numpy()
    rest = np.log(chances / (1 - chances)) - true_logits(decisions.with_columns(price=2))
    assert rest.std() == pytest.approx(1.5, abs=0.12)
    assert np.corrcoef(rest, decisions["buy_leaning"])[0, 1] > 0.99
    # People who do not differ get no spread, however often they choose.
    assert "buy_leaning" not in coefficients(calibrate(shoppers(2000, 8), out="b.toml"), "yes")


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_rows_show_no_gain(seed):
    rows = shoppers(150, each=4, spread=1.5).with_columns(pl.col("buy").shuffle(seed))
    result = calibrate(rows, folds=10)
    assert result.verdicts["buy"].startswith("The fit shows no gain over a constant")
    assert losses(result)["fit"] == pytest.approx(losses(result)["constant"], abs=0.01)


def test_what_is_held_out_is_never_learned_from():
    # Each treatment has one answer, and a label that no other has.
    rows = pl.DataFrame({"label": list("abcd") * 50, "buy": ["yes", "no"] * 100})
    assert losses(calibrate(rows))["fit"] < 0.1
    result = calibrate(rows, out="b.toml", split="label", folds=4)
    assert losses(result)["fit"] > np.log(2)
    assert set(result.folds["held_out"]) == set("abcd")
    # Each person has one answer, and an age that no other has.
    people = pl.DataFrame({"age": range(20, 40), "buy": ["yes", "no"] * 10})
    rows = pl.concat([people.with_row_index("person")] * 20)
    terms = [f"age == {age}" for age in people["age"]]
    assert losses(calibrate(rows, out=None, terms=terms))["logit"] > 0.69
    assert losses(calibrate(rows, out=None, terms=terms, person=False))["logit"] < 0.2


def test_scores_and_their_intervals_are_those_worked_out_by_hand():
    fit = '[fits.buy]\nterms = [{ value = "age - 40", logits.yes = 0.05 }]'
    with open("shop.toml", "a") as file:
        file.write(fit)
    rows = shoppers(400).with_columns(weight=1 + pl.col("person") % 3)
    result = calibrate(rows, out=None, by="job")
    chances = 1 / (1 + np.exp(-0.05 * (rows["age"].to_numpy() - 40)))
    bought, weights = (rows["buy"] == "yes").to_numpy(), rows["weight"].to_numpy()
    loss = -np.log(np.where(bought, chances, 1 - chances))
    mean = np.average(loss, weights=weights)
    error = np.std(weights * (loss - mean), ddof=1) / weights.mean() / 20
    score = result.scores.row(-1, named=True)
    assert (score["predictor"], score["log_loss"]) == ("fit", pytest.approx(mean))
    assert score["log_loss_high"] - mean == pytest.approx(1.966 * error, rel=1e-3)
    sums = np.bincount((chances * 10).astype(int), weights * (bought - chances))
    assert score["calibration_error"] == pytest.approx(np.abs(sums).sum() / weights.sum(), 1e-2)
    cooks = (rows["job"] == "cook").to_numpy()
    gap = result.gaps.filter(value="cook", predictor="fit")["gap"].item()
    assert gap == pytest.approx(np.average((chances - bought)[cooks], weights=weights[cooks]))
    assert result.path is None and "not held out" in result.warnings[0]


def test_a_subgroup_that_all_chose_alike_has_an_interval():
    rows = pl.DataFrame(
        {"job": ["cook"] * 16 + ["nurse"] * 400, "buy": ["yes"] * 216 + ["no"] * 200}
    )
    gap = (
        calibrate(rows, out=None).gaps.filter(value="cook", predictor="constant").row(0, named=True)
    )
    assert gap["gap_high"] - gap["gap"] == pytest.approx(1.96 * 0.5 / 4, abs=0.005)


def test_survey_weights_count():
    rows = pl.DataFrame({"buy": ["yes", "no"] * 500, "Survey weight": [3.0, 1.0] * 500})
    assert coefficients(calibrate(rows), "yes")["1"] == pytest.approx(np.log(3), abs=0.01)
    unweighted = calibrate(rows, out="b.toml", weight=False)
    assert losses(unweighted)["fit"] == pytest.approx(np.log(2), abs=0.005)


def test_amounts_are_rounded_to_options_and_closed_options_count_against_nothing():
    open_rows = {"hunger": [1] * 400, "tip": [0, 4, 6, 10] * 100}
    closed_rows = {"hunger": [10] * 400, "tip": [0, 10] * 200}
    rows = pl.concat(map(pl.DataFrame, (open_rows, closed_rows)))
    result = calibrate(rows, terms="price")
    assert coefficients(result, "some")["1"] == pytest.approx(np.log(2), abs=0.01)


def test_a_survey_of_people_gives_no_other_answer_away():
    rows = shoppers(300).drop("price", "hunger").with_columns(bought_before=pl.col("buy"))
    rows = rows.with_columns(income=pl.when(pl.col("person") % 4 > 0).then(pl.col("person")))
    persona = {"population.persona": "You earn {income}."}
    result = calibrate(rows, people=rows.drop("buy"), set=persona)
    terms = " ".join(result.coefficients["term"])
    assert "if(known(income), income, 150)" in terms and "bought_before" not in terms
    populace.run("new.toml", mind="rules", ticks=1, out="r", progress=False)


def test_base_rates_that_the_fit_takes_the_place_of_are_removed():
    with open("shop.toml", "a") as file:
        for name, when in {"cooks": "job == 'cook'", "late": "tick > 3"}.items():
            file.write(f'[base_rates.{name}]\nquestion = "buy"\nwhen = "{when}"\nfactors.no = 9\n')
    result = calibrate(shoppers(100))
    text = result.path.read_text()
    assert "base_rates.late" in text and "base_rates.cooks" not in text
    assert "base_rates.cooks" in result.warnings[0]


def test_each_kind_of_item_is_fitted_from_one_column_or_from_one_for_each_option():
    random = np.random.default_rng(1)
    size = 6000
    old = random.random(size) < 0.5
    ticks = random.random((size, 2)) < np.where(old[:, None], [0.8, 0.3], [0.2, 0.3])
    orders = np.argsort(-(np.log([6, 3, 1]) + random.gumbel(size=(size, 3))))
    pets, wants = np.array(["a cat", "a dog, or two"]), np.array(["love", "work", "fame"])
    shared = {"age": np.where(old, 60, 20), "cups": 1 + 2 * old, "mood": 1 + old}
    listed = {"pets": [", ".join(pets[own]) or "none" for own in ticks]}
    listed |= {"wants": [" > ".join(wants[order]) for order in orders]}
    apart = {f"Pets: {pet}": ticks[:, at] * 1 for at, pet in enumerate(pets)}
    apart |= {f"wants_{want}": np.argsort(orders)[:, at] + 1 for at, want in enumerate(wants)}
    first, second = (
        calibrate(pl.DataFrame(shared | answers), survey="q.toml", out=out)
        for answers, out in ((listed, "a.toml"), (apart, "b.toml"))
    )
    assert first.coefficients.equals(second.coefficients)
    assert list(first.verdicts) == ["pets_a_cat", "pets_a_dog_or_two", "wants", "cups", "mood"]
    cat = coefficients(first, "yes", "pets_a_cat")
    assert 40 * cat["age"] == pytest.approx(2 * np.log(4), abs=0.15)
    levels = [coefficients(first, want, "wants")["1"] for want in ("work", "fame")]
    assert levels == pytest.approx(np.log([3 / 6, 1 / 6]), abs=0.1)
    means = first.gaps.filter(question="cups", predictor="fit")
    assert list(means["observed"]) == [1, 3] and means["gap"].abs().max() < 0.02


def test_the_dilemma_is_fitted_to_the_choices_that_it_ships_with():
    rows = ROOT / "data/dilemma_choices.csv"
    shipped, again = (losses(calibrate(rows, "dilemma", out)) for out in (None, "new.toml"))
    assert shipped["fit"] == pytest.approx(again["fit"], abs=0.01) and shipped["fit"] < 0.28
    for reward, continuation, people in ((32, 0.5, 0.08), (48, 0.75, 0.94)):
        settings = {"reward": reward, "continuation": continuation}
        run = populace.run("dilemma", mind="rules", agents=2000, set=settings, progress=False)
        metrics = run.metrics.filter(pl.col("tick") > 0).group_by("name").agg(pl.mean("value"))
        metrics = dict(metrics.collect().rows())
        assert metrics["cooperation"] == pytest.approx(people, abs=0.06)
        assert metrics["rounds"] == pytest.approx(1 / (1 - continuation), rel=0.04)


def test_a_refit_keeps_what_its_rows_cannot_tell_and_adds_their_other_columns():
    rows = pl.read_csv(ROOT / "data/dilemma_choices.csv").filter(treatment="D5R48")
    result = calibrate(rows.with_columns(tick=pl.int_range(pl.len()) % 5), "dilemma")
    assert "tick" in coefficients(result, "cooperate") and "[mind]" not in result.path.read_text()

    def cooperation(**settings):
        settings |= {"continuation": 0.5}
        run = populace.run("new.toml", mind="rules", agents=2000, set=settings, progress=False)
        return run.decisions.select((pl.col("choice") == "cooperate").mean()).collect().item()

    assert cooperation(reward=48) == pytest.approx(0.40, abs=0.08)
    assert cooperation(reward=32) < 0.15
    with pytest.raises(populace.BadInput, match="no column gives these terms.*both_cooperated"):
        calibrate(rows.drop("dilemma.cooperated"), "dilemma", "b.toml")


def test_an_empty_answer_among_several_means_what_the_user_says():
    rows = pl.DataFrame(
        {"age": [30] * 500, "pets": ["a cat", None, None, None, "a dog, or two"] * 100}
    )
    for blank, share in {"none": 0.2, "skip": 0.5}.items():
        result = calibrate(rows, survey="q.toml", out=f"{blank}.toml", blank=blank)
        level = coefficients(result, "yes", "pets_a_cat")["1"]
        assert 1 / (1 + np.exp(-level)) == pytest.approx(share, abs=0.005)


def test_a_space_that_does_not_break_is_a_space():
    rows = pl.DataFrame({"job": ["cook", "baker's boy"] * 20, "tip": ["a lot", "a little"] * 20})
    pasted = rows.with_columns(pl.all().str.replace(" ", "\u00a0"))
    assert losses(calibrate(pasted, out=None)) == losses(calibrate(rows, out=None))


def test_codes_and_dotted_columns_are_read():
    rows = pl.DataFrame({"the.job": ["n.1", "c.1"] * 50, "buy": [1, 0] * 50})
    recode = {"job": {"n.1": "nurse", "c.1": "cook"}}
    result = calibrate(rows, columns={"job": "the.job"}, recode=recode)
    assert coefficients(result, "yes")["job == 'nurse'"] > 4
    rows = pl.read_csv(ROOT / "data/dilemma_choices.csv")
    words = rows.with_columns(pl.col("dilemma.cooperated").replace_strict({0: "d", 1: "c"}))
    recode = {"dilemma.cooperated": {"c": 1, "d": 0}}
    assert losses(calibrate(words, "dilemma", None, recode=recode)) == losses(
        calibrate(rows, "dilemma", None)
    )


def test_a_message_that_a_fit_cannot_hear_is_warned_of():
    line = ["check", "dilemma", "--set", "interventions.plea.text='Be kind.'"]
    done = command(*line)
    assert "no model has a part in the fit that answers `move`" in done.stdout + done.stderr
    done = command(*line, "--set", "fits.move.when=false")
    assert done.returncode == 0 and "warning" not in done.stdout + done.stderr


def test_a_real_model_is_scored_and_plotted():
    result = calibrate(shoppers(24), mind="model", model=MODEL)
    assert list(losses(result)) == ["constant", "raw_model", "calibrated_model", "logit", "fit"]
    assert result.model == MODEL and "The model added" in result.verdicts["buy"]
    loss, reliability, gaps = result.plot()
    assert len(loss.lines) == 10 and len(reliability.lines) == 6 and len(gaps.lines) == 6


ROWS = "age,price,hunger,buy\n" + "30,1,2,yes\n41,2,3,no\n" * 10


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (ROWS + "30,1,2,maybe", "", "row 22, column `buy` is `maybe`, and the options are `yes`"),
        (ROWS + "-99,1,2,no", "", "row 22, column `age` is `-99`, and the world's `age` is never"),
        (ROWS + "30,1,,no", "", "row 22, column `hunger` is empty"),
        (ROWS + "30,inf,2,no", "", "is `inf`, and the parameter `price` is a number"),
        (ROWS + "30,,2,no", "", "the parameter `price` needs a value"),
        (ROWS.replace("buy", "answer"), "", "say with --question which of `buy` and `tip`"),
        (ROWS.replace("buy", "answer"), "--question buy", "--column buy=HEADER"),
        (ROWS, "--question by", "did you mean `buy`?"),
        (ROWS, "--term tick", "`tick` reads something that no column gives"),
        (ROWS, "--term agee", "did you mean `age`?"),
        (ROWS, "--term 1/(age-30)", "row 2: the term `1/(age-30)`: "),
        (ROWS, "--split prize", "did you mean `price`?"),
        (ROWS, "--weight buy", "a weight is a number of at least 0"),
        (ROWS, "--recode buy.yse=no", "there is no value `yse`"),
        (ROWS, "--sheet 2", "`--sheet` is set"),
        (ROWS, "--survey q.toml", "no column is named after an item"),
        (ROWS, "--out shop.toml", "exists"),
        (ROWS, "--rounds 2", "cannot be used with"),
        (ROWS[:60], "", "and needs 10"),
        ("id,buy\n" + "7,yes\n7,no\n" * 10, "", "are one person's, so none can be held out"),
        ("hunger,tip\n" + "9.5,5\n" * 10, "", "row 2 picks `some`, whose `when` does not hold"),
        ("age,tip\n" + "30,50\n" * 10, "", "is 50, and the options only run from 0 to 10"),
        ("age,wants\n30,love;love\n", "--survey q.toml", "has `love` twice"),
        ("age,pets\n30,a cat\n40,\n", "--survey q.toml", "row 3 has nothing for `pets`; say with"),
        (
            "pets_a_cat,pets_a_dog_or_two\n1,1\n2,1\n",
            "--survey q.toml",
            "only one value can be a tick",
        ),
        ("wants_love,wants_work,wants_fame\n1,2,0\n", "--survey q.toml", "must count up from 1"),
        (ROWS, "--split buy", "`buy` has the answers"),
        ("age,pets_a_cat\n30,1\n", "--survey q.toml", "and no `pets_a_dog_or_two`"),
    ],
)
def test_bad_input_is_named_before_a_model_is_loaded(tmp_path, rows, flags, message):
    (tmp_path / "rows.csv").write_text(rows)
    line = f"calibrate shop.toml --choices rows.csv --model nowhere/none {flags}"
    done = command(*line.split(), HF_HUB_OFFLINE="1")
    assert done.returncode == 2 and message in " ".join(done.stderr.split()), done.stderr


def test_a_file_as_it_is_saved_reads_like_a_clean_one(tmp_path):
    rows = shoppers(200).with_columns(pl.col("hunger").round(1))
    clean = calibrate(rows, out=None).scores
    saved = rows.with_columns(pl.col("buy").replace({"yes": "1", "no": "2"}))
    saved = saved.rename({"person": "Participant ID", "buy": "Q7", "age": "Âge"})
    text = saved.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    (tmp_path / "saved.csv").write_bytes(
        f"Study 1\r\n{text}999;30;cook;1;2;-9\r\n".encode("cp1252")
    )
    flags = {"columns": {"buy": "Q7", "age": "Âge"}, "recode": {"buy": {1: "yes", 2: "no"}}}
    flags |= {"missing": [-9], "encoding": "windows-1252"}
    assert calibrate("saved.csv", out=None, **flags).scores.equals(clean)
