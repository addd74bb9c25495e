-- One row per suite and model: the unweighted mean of the members' headlines, with a 95% interval. It is NULL
-- unless every member is current, so that a mean is never over fewer benchmarks than its rivals'.
--
-- @value: The mean, as a fraction.
-- @ci_low: The lower end of the 95% interval, combined from the members' own (Zou and Donner's MOVER).
-- @ci_high: The upper end of that interval.
-- @is_complete: Whether every member has a current result.
-- @lacking: The members that have none.
-- @protocols: Each member's protocol, in the suite's order. Means compare only where these are equal.
-- @n_unanswered: Over all members, the responses with no usable answer.
-- @n_shortened: Over all members, the requests that lost shots or did not fit.
-- @n_missing: Over all members, the requests for which a replay has no row.
WITH members AS (
    SELECT suite, place, models.model, suite_members.benchmark, result.* EXCLUDE (model, benchmark, shots)
    FROM suite_members
    CROSS JOIN models
    LEFT JOIN (
        SELECT leaderboard.*, dataset FROM leaderboard JOIN current_cells USING (model, benchmark, shots)
        WHERE value IS NOT NULL
    ) result
        ON (result.model, result.benchmark, result.shots) = (models.model, suite_members.benchmark, suite_members.shots)
),

-- Members that ask the same questions err together, so their margins add up before they are squared.
margins AS (
    SELECT suite, model, sqrt(sum(below ** 2 ORDER BY dataset)) AS below, sqrt(sum(above ** 2 ORDER BY dataset)) AS above
    FROM (
        SELECT suite, model, dataset, fixed_sum(value - ci_low) AS below, fixed_sum(ci_high - value) AS above
        FROM members
        GROUP BY ALL
    )
    GROUP BY suite, model
),

means AS (
    SELECT
        suite, model, count(*) AS size, count(value) = count(*) AS is_complete,
        if(count(value) = count(*), avg(value ORDER BY place), NULL) AS mean,
        coalesce(list(benchmark ORDER BY place) FILTER (value IS NULL), []) AS lacking,
        list(protocol ORDER BY place) AS protocols,
        coalesce(sum(COLUMNS('^n_(unanswered|shortened|missing)$')), 0)::BIGINT AS 'n_\1',
        coalesce(bool_or(COLUMNS('^is_(sample|limited|partial|unreviewed)$')), false) AS 'is_\1',
        list_sort(list_distinct(flatten(list(caveats)))) AS caveats
    FROM members
    GROUP BY suite, model
)

SELECT
    suite, model, mean AS value, mean - below / size AS ci_low, mean + above / size AS ci_high,
    means.* EXCLUDE (suite, model, size, mean)
FROM means JOIN margins USING (suite, model)
ORDER BY suite, value DESC NULLS LAST, model
