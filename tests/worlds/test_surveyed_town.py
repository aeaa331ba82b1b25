"""Tests a town whose people come from a survey file."""

import polars as pl
import populace

ROWS = [
    "40,Married,Accountant",
    "42,Married,Clerk",
    "41,Single,Clerk",
    "43,Widowed,Unemployed",
    "35,Single,Job seeker",
    "40,Cohabiting,Nurse",
    "70,Single,Retired",
]


def test_a_files_jobs_and_partners_agree_with_the_towns(tmp_path):
    rows = ["age,status,occupation", "95,Married,Retired", *ROWS * 20]
    (tmp_path / "survey.csv").write_text("\n".join(rows))
    settings = {
        "population.recode.occupation.Retired": "pensioner",
        "metrics.employed": {"value": "job.exists", "when": "age < 65"},
        "metrics.resting": {"value": "activity == 'rest'"},
        "metrics.misplaced": {"value": "job.exists and (age > 65 or occupation == 'unemployed')"},
        "metrics.idle": {"value": "age < 65 and not job.exists and occupation != 'job seeker'"},
        "metrics.mistitled": {"value": "job.exists and occupation == 'job seeker'"},
        "metrics.mismatched": {
            "value": "family.married != (status == 'married')"
            " or family.partnered != (status == 'married' or status == 'cohabiting')",
            "statistic": "sum",
        },
    }
    town = populace.run(
        "town",
        people=tmp_path / "survey.csv",
        out=tmp_path / "out",
        mind="rules",
        ticks=1,
        set=settings,
        progress=False,
    )
    metrics = town.metrics.collect().pivot("name", index="tick", values="value").sort("tick")
    assert metrics["employed"][0] > 0.55
    assert metrics["misplaced"][0] == 0
    # Nobody is near the oldest in age, and a few more may have been left over.
    assert 1 <= metrics["mismatched"][0] <= 5
    assert metrics["idle"][0] > 0
    assert metrics.select("mismatched", "idle", "mistitled").row(1) == (0, 0, 0)
    assert metrics.select(pl.col("resting").is_null())["resting"].to_list() == [True, False]
