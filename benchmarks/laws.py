"""Checks what must hold in the tables of any world with a ledger and families.

Each query finds the rows that break its law.
"""

from pathlib import Path

import duckdb

LAWS = {
    "the ledger balances at every tick": """
        SELECT tick FROM range(0, (SELECT max(tick) + 1 FROM states)) ticks(tick)
        LEFT JOIN (FROM metrics WHERE name LIKE 'ledger%') USING (tick)
        GROUP BY tick HAVING sum(value) IS DISTINCT FROM 0""",
    "an account's balance is the sum of its transfers": """
        WITH moves AS (SELECT tick, payee_account account, amount FROM transfers UNION ALL
            SELECT tick, payer_account, -amount FROM transfers),
        sums AS (SELECT tick, 'ledger.' || account AS name,
            sum(sum(amount)) OVER (PARTITION BY account ORDER BY tick) total
            FROM moves WHERE account IS NOT NULL GROUP BY tick, account)
        FROM metrics m ASOF LEFT JOIN sums s ON m.name = s.name AND m.tick >= s.tick
        WHERE m.name LIKE 'ledger.%' AND value != coalesce(total, 0)""",
    "an agent's money is the sum of its transfers": """
        WITH moves AS (SELECT tick, payee agent, amount FROM transfers UNION ALL
            SELECT tick, payer, -amount FROM transfers),
        sums AS (SELECT tick, agent, sum(sum(amount)) OVER (PARTITION BY agent ORDER BY tick) total
            FROM moves WHERE agent IS NOT NULL GROUP BY tick, agent)
        FROM states m ASOF LEFT JOIN sums s ON m.agent = s.agent AND m.tick >= s.tick
        WHERE money != coalesce(total, 0) OR money < 0""",
    "a transfer has two ends": """
        FROM transfers WHERE amount <= 0 OR (payer IS NULL) = (payer_account IS NULL)
            OR (payee IS NULL) = (payee_account IS NULL)""",
    "those who are gone do nothing, and nothing is done with them": """
        WITH parts AS (SELECT tick, unnest([agent, other]) agent FROM decisions
            UNION ALL SELECT tick, unnest([actor, target]) FROM events
            UNION ALL SELECT tick, unnest([payer, payee]) FROM transfers
            UNION ALL SELECT tick, unnest([speaker, listener]) FROM utterances
            UNION ALL SELECT tick + 1, unnest([agent, other]) FROM ties
            UNION ALL SELECT tick + 1, unnest([agent, partner]) FROM states
            UNION ALL SELECT tick + 1, agent FROM rewards
            UNION ALL SELECT tick, agent FROM memories)
        FROM parts JOIN events gone ON gone.actor = parts.agent
        WHERE gone.kind IN ('death', 'departure') AND parts.tick > gone.tick""",
    "everyone who arrived and has not gone is here": """
        (SELECT agent FROM agents EXCEPT SELECT actor FROM events
            WHERE kind IN ('death', 'departure')
            EXCEPT SELECT agent FROM states WHERE tick = (SELECT max(tick) FROM states))
        UNION ALL (SELECT agent FROM states EXCEPT SELECT agent FROM agents)""",
    "a later arrival has its event": """
        FROM agents a WHERE arrived > 0 AND 1 != (SELECT count(*) FROM events e
            WHERE e.actor = a.agent
            AND e.tick = a.arrived AND e.kind = if(len(a.parents) > 0, 'birth', 'arrival'))""",
    "partners are each other's, and live together": """
        FROM states a LEFT JOIN states b ON a.tick = b.tick AND a.partner = b.agent
        WHERE a.partner IS NOT NULL AND (b.partner IS DISTINCT FROM a.agent
            OR a.household != b.household OR a.married != b.married)
            OR a.partner IS NULL AND a.married""",
}


def connect(run: Path) -> duckdb.DuckDBPyConnection:
    """Returns a DuckDB connection with a view of each of a run's tables."""
    db = duckdb.connect()
    db.sql("SET enable_progress_bar = false")
    for table in {part.parent for part in run.glob("*/*.parquet")}:
        db.read_parquet(f"{table}/*.parquet").create_view(table.name)
    return db


def broken(run: Path) -> list[str]:
    """Returns the laws that a run breaks."""
    db = connect(run)
    return [law for law, query in LAWS.items() if db.sql(query).limit(1).fetchall()]
