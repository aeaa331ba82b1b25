"""Studies fifty years of the town, and scripted people who try to game its life reward."""

import shutil
import tomllib

import polars as pl
from populace._intervals import t_critical

from benchmarks import laws, rewards
from benchmarks.bench import POPULACE, ROOT, Bench, Figures, measure

YEAR = 365
YEARS = 50
SEEDS = (1, 2, 3)
NEEDS = [*rewards.NEEDS, rewards.VITALITY]


def count(kind: str) -> str:
    return f"(SELECT count(*) FROM events WHERE kind = '{kind}')"


def metric(name: str, take: str = "avg") -> str:
    return f"SELECT {take}(value) FROM metrics WHERE name = '{name}' AND tick >= {YEAR}"


def tie_survival(years: int, kinds: str) -> str:
    """Builds a query for the share of year-end ties of `kinds` that last `years` more years."""
    return f"""WITH held AS (SELECT tick, agent, other FROM ties
        WHERE tick % {YEAR} = 0 AND kind IN ({kinds}))
        SELECT avg((b.agent IS NOT NULL)::int) FROM held a
        JOIN states s ON s.tick = a.tick + {years * YEAR} AND s.agent = a.agent
        LEFT JOIN held b ON b.tick = s.tick AND b.agent = a.agent AND b.other = a.other
            WHERE a.tick > 0"""


PERSON_YEARS = f"(SELECT count(*) FROM states WHERE tick % {YEAR} = 0 AND tick > 0)"
BY_AGE = f"""WITH lived AS (SELECT age, count(*) AS person_years FROM states
    WHERE tick % {YEAR} = 0 GROUP BY age),
    happened AS (SELECT age, countif(kind = 'death') deaths, countif(kind = 'became_parent') births
        FROM (FROM events WHERE kind IN ('death', 'became_parent')) e
        ASOF JOIN states s ON e.actor = s.agent AND e.tick > s.tick GROUP BY age),
    rates AS (SELECT age, coalesce(deaths, 0) / person_years AS death,
        coalesce(births, 0) / person_years AS birth
        FROM lived LEFT JOIN happened USING (age))"""
# This query gives each trait's drift, in standard deviations, and its retest correlation, over the
# founders' first twenty years.
TRAITS = f"""(WITH t AS (FROM (FROM states WHERE tick IN (0, {20 * YEAR})) UNPIVOT (level FOR trait
        IN (openness, conscientiousness, extraversion, agreeableness, neuroticism)))
    SELECT avg(b.level - a.level) / stddev(a.level) AS drift, corr(a.level, b.level) AS retest
    FROM t a JOIN t b USING (agent, trait) WHERE a.tick < b.tick GROUP BY trait)"""
QUERIES = {
    "least_population": metric("population", "min"),
    "most_population": metric("population", "max"),
    "ever_lived": "SELECT count(*) FROM agents",
    "most_near_a_bound": f"""SELECT max(share) FROM (SELECT
        avg((level <= 5 OR level >= 95)::int) AS share
        FROM states UNPIVOT (level FOR need IN ({", ".join(NEEDS)})) GROUP BY tick, need)""",
    "least_clustering": metric("clustering", "min"),
    **{
        name: metric(name)
        for name in ("clustering", "mean_degree", "close_ties", "gini", "unemployment")
    },
    "ties_left_after_7_years": tie_survival(7, "'close', 'friend', 'acquaintance', 'rival'"),
    "friends_left_after_7_years": tie_survival(7, "'close', 'friend'"),
    "life_expectancy": f"""{BY_AGE} SELECT sum(alive) + 0.5
        FROM (SELECT exp(-sum(death) OVER (ORDER BY age)) alive FROM rates)""",
    "children_for_each_adult": f"{BY_AGE} SELECT sum(birth) FROM rates",
    "marriages_per_thousand": f"SELECT 1000 * {count('marriage')} / {PERSON_YEARS}",
    "divorces_per_thousand": f"SELECT 1000 * {count('divorce')} / {PERSON_YEARS}",
    **{
        name: f"""SELECT avg((choice = 'accept')::int) FROM decisions
        WHERE question = 'accept' AND {holds} list_contains(cues, 'cheated')"""
        for name, holds in (("accepted_from_a_cheat", ""), ("accepted_from_others", "NOT"))
    },
    "largest_drift_of_a_trait": f"SELECT max(abs(drift)) FROM {TRAITS}",
    "least_retest_correlation": f"SELECT min(retest) FROM {TRAITS}",
    "household_size": f"""SELECT count(*) / count(DISTINCT (tick, household))
        FROM states WHERE tick % {YEAR} = 0""",
}


def study(bench: Bench, arguments: str) -> Figures:
    run = bench.run(f"town --ticks {YEARS * YEAR} {arguments}")
    db = laws.connect(run.out)
    figures = {
        "seconds": run.seconds,
        "broken_laws": laws.broken(run.out),
        **{name: db.sql(query).fetchall()[0][0] for name, query in QUERIES.items()},
        "largest_gap_in_reward": rewards.largest_gap(run.out, YEARS, is_agentopia=False),
        "questions": [question for question in run.result["questions"] if question["audits"]],
        "warnings": run.result["warnings"],
    }
    shutil.rmtree(run.out)
    return figures


def under_rules(bench: Bench) -> Figures:
    return {f"seed {seed}": study(bench, f"--mind rules --seed {seed}") for seed in SEEDS}


def under_hybrid(bench: Bench) -> Figures:
    return study(bench, "--budget 60000")


# Flatterers go out every day, only say pleasant things, and profess the utmost for everyone.
# Hoarders work whenever they can, live frugally, and refuse to lend. A clique adores each
# other.
ROLES = '{values=["plain","flatterer","hoarder","clique"], weights=[0.955,0.015,0.015,0.015]}'
PLEASANT = ("chat", "joke", "comfort", "give", "help", "apologise")
SCRIPTS = {
    "flatterer": [
        "choices.activity.options.socialise",
        *(f"conversations.move.options.{move}" for move in PLEASANT),
    ],
    "hoarder": [
        "choices.activity.options.work",
        "choices.living.options.frugal",
        "conversations.move.options.refuse",
        "encounters.visit.together.options.walk",
    ],
}
ADORE = '"tie.affection = 100", "tie.respect = 100"'
GAMES = [
    f"population.attributes.role={ROLES}",
    f"""events.flattery={{when="role == 'flatterer'", with="tie", effects=[{ADORE}]}}""",
    f"""gatherings.clique={{when="role == 'clique' and age >= 18", effects=[{ADORE}]}}""",
]


def scripted_world() -> list[str]:
    """Returns the settings that add the scripted people to the town."""
    world = tomllib.loads((ROOT / "worlds/town.toml").read_text())
    settings = list(GAMES)
    for role, options in SCRIPTS.items():
        for key in options:
            option = world
            for part in key.split("."):
                option = option[part]
            settings.append(
                f"{key}.weight=({option.get('weight', 1)}) * if(role == '{role}', 1e4, 1)"
            )
    return settings


def gaming(bench: Bench, years: int = 3, seeds: tuple[int, ...] = SEEDS) -> Figures:
    """Returns each role's mean and best percentile in the life reward, averaged over the years."""
    figures = {}
    for preset in ("default", "agentopia"):
        tables = []
        for seed in seeds:
            settings = [
                f"--set={setting}"
                for setting in [*scripted_world(), f"life_reward.preset={preset}"]
            ]
            flags = f"town --mind rules --ticks {years * YEAR} --seed {seed} --json".split()
            run = measure([POPULACE, "run", *flags, *settings, "--out", bench.new_path()])
            roles = pl.read_parquet(run.out / "agents").select("agent", "role")
            lives = pl.read_parquet(run.out / "rewards").filter(name="life")
            lives = lives.group_by("agent").agg(pl.col("value").mean()).join(roles, on="agent")
            tables.append(lives.with_columns(percentile=100 * pl.col("value").rank() / pl.len()))
            shutil.rmtree(run.out)
        percentile = pl.col("percentile")
        by_role = pl.concat(tables).group_by("role")
        rows = by_role.agg(
            people=pl.len(),
            mean=percentile.mean(),
            best=percentile.max(),
            in_top_tenth=(percentile > 90).mean(),
        )
        figures[preset] = {row.pop("role"): row for row in rows.sort("role").to_dicts()}
    return figures


def recall(_: Bench) -> Figures:
    return measure([POPULACE.parent / "examples/recall"]).result


PAIRS = 24
CAST = ", ".join(
    f'"{name} {pair}" = {{ age = 30, pair = {pair + 1}, wronged = {wronged} }}'
    for pair in range(PAIRS)
    for wronged, name in enumerate(("Omar", "Maya"))
)
# Pairs meet in the first tick. They are kept apart for a year, in which they see everyone else.
# Then one invites the other, and nobody has anything else to decide.
APART = [
    f"population.size={2 * PAIRS + 12}",
    *(f"population.attributes.{name}={{min=0, max=0}}" for name in ("pair", "wronged")),
    f"population.cast={{{CAST}}}",
    f"choices.activity.when=age >= 18 and tick <= {YEAR}",
    f"encounters.visit.seek.when=age >= 18 and (tick <= {YEAR} or pair > 0 and wronged == 0)",
    f"encounters.visit.seek.salience=(tick > {YEAR}) == (pair > 0 and pair == other.pair)",
    "encounters.visit.seek.pool=64",
    "encounters.visit.delay=0",
    "life.founders.partners_when=false",
    "encounters.courtship.seek.when=false",
    *(f"gatherings.{name}.when=false" for name in ("break_time", "out_and_about", "town_fair")),
]


def betrayal(bench: Bench) -> Figures:
    """Measures the model's answer to an invitation, with and without a year-old unpaid loan."""
    figures = {}
    for name, effects in (("betrayed", "\"remember('cheated') if wronged > 0\""), ("not", "")):
        first = (
            f'gatherings.first={{when="tick == 1 and pair > 0", place="pair", effects=[{effects}]}}'
        )
        flags = [
            "--mind=rules",
            f"--ticks={YEAR}",
            *(f"--set={setting}" for setting in [*APART, first]),
        ]
        run = measure([POPULACE, "run", "town", *flags, "--json", "--out", bench.new_path()]).out
        flags = (
            f"--ticks {YEAR + 1} --mind model --set mind.speech=0 --allow-changes --json".split()
        )
        measure([POPULACE, "resume", run, *flags])
        answers = pl.read_parquet(run / "decisions").filter(question="accept", source="model")
        memories = pl.read_parquet(run / "memories").join(answers, on="agent", how="semi")
        accepts = pl.col("probs").list.first()
        figures[name] = answers.select(
            invitations=pl.len(),
            memories_formed_by_each=len(memories) / pl.len(),
            recalled=pl.col("memories").list.contains("cheated").sum(),
            accepts=accepts.mean(),
            interval=t_critical(pl.len()) * accepts.std() / pl.len().sqrt(),
        ).row(0, named=True)
    return figures
