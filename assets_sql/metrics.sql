-- One row per subset and metric of a cell, with a 95% interval. Runs once per cell, over that cell's
-- scores, instruction_checks and items. Questions are the independent samples: the repeats, turns,
-- wordings, rotations and sub-instructions of one question form a cluster.
WITH verdicts AS (
    UNPIVOT (
        SELECT item_id, variant, instruction_id, groups, strict, loose, corrected FROM instruction_checks
    ) ON strict, loose, corrected INTO NAME verdict VALUE passed
),

-- The samples of each request, under the one metric that says whether a reply is right.
samples AS (
    SELECT
        item_id, subset, metric, value, weight, points, outcome,
        dense_rank() OVER (ORDER BY item_id, place) AS request,
        -- Right answers are all the gold one, however they are written.
        CASE WHEN outcome <> 'answered' THEN NULL WHEN value = 1 THEN '' ELSE '=' || coalesce(answer::VARCHAR, answer_text) END AS vote
    FROM (SELECT *, row_number() OVER (PARTITION BY item_id, metric, repeat ORDER BY variant) AS place FROM scores)
    WHERE metric = (
        SELECT arg_min(metric, preference) FROM (
            SELECT metric, list_position(['accuracy', 'exact_match', 'prompt_strict'], metric) AS preference
            FROM scores
            GROUP BY metric
            HAVING max(repeat) > 0 AND bool_and(coalesce(value IN (0, 1), false))
        )
    )
),

requests AS (
    SELECT
        request, item_id, subset, metric, max(weight) AS weight, max(points) AS points,
        count(*) AS asked, sum(value)::BIGINT AS hits,
        if(bool_or(outcome = 'answered'), 'answered', min(outcome)) AS outcome
    FROM samples
    GROUP BY request, item_id, subset, metric
),

-- A reply with no answer casts no vote. A tie gives the right answer its share.
majorities AS (
    SELECT request, avg((vote = '')::INTEGER) AS value
    FROM (
        SELECT request, vote FROM samples WHERE vote IS NOT NULL
        GROUP BY request, vote
        QUALIFY count(*) = max(count(*)) OVER (PARTITION BY request)
    )
    GROUP BY request
),

-- pass@k is the chance that k of the samples, drawn without replacement, hold a right one (Chen et al., 2021).
over_repeats AS (
    SELECT
        item_id, subset, weight, points, outcome, 'pass_at_' || k AS metric,
        1 - list_product([greatest(asked - hits - i, 0) / (asked - i) FOR i IN range(k)]) AS value
    FROM (SELECT *, unnest(list_distinct([least(1 << i, asked) FOR i IN range(11)])) AS k FROM requests)
    UNION ALL
    SELECT item_id, subset, weight, points, outcome, 'majority', coalesce(value, 0)
    FROM requests LEFT JOIN majorities USING (request)
    -- There is no vote where the scorer does not say what a wrong answer was.
    WHERE metric <> 'prompt_strict' AND NOT EXISTS (FROM samples WHERE outcome = 'answered' AND vote IS NULL)
),

observations AS (
    SELECT
        unnest(list_concat(['all', scores.subset], items.groups)) AS subset,
        scores.metric, scores.item_id, scores.value, scores.weight, scores.points AS worth, scores.outcome
    FROM (FROM scores UNION ALL BY NAME FROM over_repeats) scores JOIN items USING (item_id)
    UNION ALL
    SELECT
        unnest(list_concat(instruction_groups(instruction_id), groups)),
        'instruction_' || verdict, item_id, passed::INTEGER, 1, 1, outcome
    FROM verdicts JOIN (SELECT DISTINCT item_id, variant, outcome FROM scores) USING (item_id, variant)
    UNION ALL
    SELECT
        unnest(list_distinct(flatten(list(instruction_groups(instruction_id))))),
        'prompt_' || verdict, item_id, bool_and(passed)::INTEGER, 1, 1, outcome
    FROM verdicts JOIN (SELECT DISTINCT item_id, variant, outcome FROM scores) USING (item_id, variant)
    GROUP BY verdict, item_id, variant, outcome
),

-- Sums are decimal, so that a result does not depend on the order in which threads add.
questions AS (
    SELECT
        subset, metric,
        sum((value * weight * worth)::DECIMAL(28, 14)) AS points,
        sum(weight) AS n,
        sum(weight * (value IS NOT NULL)::INTEGER) AS n_rated,
        -- The points on offer, less those that await a verdict.
        sum((weight * worth * (value IS NOT NULL)::INTEGER)::DECIMAL(28, 14)) AS offered,
        sum(weight * (outcome <> 'answered')::INTEGER) AS n_unanswered,
        sum(weight * (outcome = 'refused')::INTEGER) AS n_refused,
        sum(weight * (outcome = 'invalid')::INTEGER) AS n_invalid,
        (sum(points) OVER pool)::DOUBLE / (sum(offered) OVER pool)::DOUBLE AS mean
    FROM observations
    GROUP BY subset, metric, item_id
    WINDOW pool AS (PARTITION BY subset, metric)
),

means AS (
    SELECT
        subset, metric, mean AS value, count(*) AS n_items,
        sum(COLUMNS('^n$|^n_'))::BIGINT,
        bool_and(questions.n = 1 AND points IN (0, offered)) AND min(offered) = max(offered) AS is_binomial,
        count(points) AS rated_items,
        sum(((points::DOUBLE - mean * offered::DOUBLE) ** 2)::DECIMAL(38, 18))::DOUBLE / sum(offered)::DOUBLE ** 2
            * count(points) / greatest(count(points) - 1, 1) AS variance
    FROM questions
    GROUP BY subset, metric, mean
),

-- Macro F1 is no mean of items. Its variance comes from each question's influence on it (the delta method).
answers AS (
    SELECT unnest(['all', scores.subset]) AS subset, scores.subset AS task, item_id, answer, gold
    FROM scores JOIN items USING (item_id)
    WHERE $reports_macro_f1 AND metric = 'accuracy'
),

class_counts AS (
    SELECT
        subset, item_id, task, class,
        count(*) FILTER (answer = class AND gold = class) * 2 AS hits,
        count(*) FILTER (answer = class) + count(*) FILTER (gold = class) AS mentions
    FROM answers
    JOIN (SELECT DISTINCT * FROM (SELECT task, unnest([answer, gold]) AS class FROM answers)) USING (task)
    WHERE class IS NOT NULL
    GROUP BY subset, item_id, task, class
),

-- Tasks do not share classes, so `all` weights each task's macro F1 by its size.
classes AS (
    SELECT
        subset, task, class, sum(hits) / sum(mentions) AS f1, sum(mentions) AS all_mentions,
        count(*) / count(*) OVER (PARTITION BY subset, task) AS size
    FROM class_counts
    GROUP BY subset, task, class
),

influences AS (
    SELECT subset, sum(size * (hits - f1 * mentions) / all_mentions) AS influence
    FROM class_counts JOIN classes USING (subset, task, class)
    GROUP BY subset, item_id
),

estimates AS (
    FROM means
    UNION ALL BY NAME
    SELECT
        means.* REPLACE (
            'macro_f1' AS metric, round(total / n_items, 14) AS value, false AS is_binomial,
            round(spread / n_items / greatest(n_items - 1, 1), 18) AS variance
        )
    FROM means
    JOIN (SELECT subset, sum(size * f1) AS total FROM classes GROUP BY subset) USING (subset)
    JOIN (SELECT subset, sum(influence ** 2) AS spread FROM influences GROUP BY subset) USING (subset)
    WHERE means.metric = 'accuracy'
),

intervals AS MATERIALIZED (
    SELECT *, wilson_bound(value, size, -1) AS ci_low, wilson_bound(value, size, 1) AS ci_high
    FROM (SELECT *, if(is_binomial, rated_items, effective_n(value, variance, rated_items)) AS size FROM estimates)
),

-- Price and Bonett's interval for a mean of proportions: the subsets share about four more observations, half
-- of them right. Where the size is a plain count, up to one is taken off again, since many small subsets would
-- otherwise understate the variance.
tasks AS (
    SELECT
        *,
        3.841458820694124 / count(*) OVER (PARTITION BY metric) AS added,
        (value * size + added / 2) / (size + added) AS adjusted,
        if(size = n_items, 1 - 1 / count(*) OVER (PARTITION BY metric), 0) AS removed
    FROM intervals
    WHERE subset IN (SELECT subset FROM items)
),

macro_means AS (
    SELECT
        metric, sum(COLUMNS('^n$|^n_'))::BIGINT,
        if(count(value) = count(*), avg(value ORDER BY subset), NULL) AS mean,
        avg(adjusted ORDER BY subset) AS centre,
        1.959963984540054 / count(*)
            * sqrt(sum(adjusted * (1 - adjusted) / (size + added - removed) ORDER BY subset)) AS margin,
        if(count(*) = 1, min(ci_low), greatest(0, least(mean, centre - margin))) AS ci_low,
        if(count(*) = 1, min(ci_high), least(1, greatest(mean, centre + margin))) AS ci_high
    FROM tasks
    GROUP BY metric
)

-- A verdict that has yet to come could be anything, so the interval makes room for the lowest and the highest.
SELECT
    subset, metric, value,
    CASE WHEN value IS NOT NULL THEN ci_low * (n_rated / n) END AS ci_low,
    CASE WHEN value IS NOT NULL THEN ci_high * (n_rated / n) + (n - n_rated) / n END AS ci_high,
    n, n_unanswered, n_refused, n_invalid, n_items
FROM (FROM intervals UNION ALL BY NAME SELECT *, 'macro' AS subset, mean AS value FROM macro_means)
ORDER BY metric, subset
