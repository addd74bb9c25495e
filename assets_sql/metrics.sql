-- One row per subset and metric of a cell, with a 95% interval. Runs once per cell, over that cell's
-- scores, instruction_checks and items. Questions are the independent samples: the wordings, rotations
-- and sub-instructions of one question form a cluster.
WITH verdicts AS (
    UNPIVOT (
        SELECT item_id, instruction_id, groups, strict, loose, corrected FROM instruction_checks
    ) ON strict, loose, corrected INTO NAME verdict VALUE passed
),

observations AS (
    SELECT
        unnest(list_concat(['all', scores.subset], items.groups)) AS subset,
        scores.metric, scores.item_id, scores.value, scores.weight, scores.outcome
    FROM scores JOIN items USING (item_id)
    UNION ALL
    SELECT
        unnest(list_concat(instruction_groups(instruction_id), groups)),
        'instruction_' || verdict, item_id, passed::INTEGER, 1, outcome
    FROM verdicts JOIN (SELECT DISTINCT item_id, outcome FROM scores) USING (item_id)
    UNION ALL
    SELECT
        unnest(list_distinct(flatten(list(instruction_groups(instruction_id))))),
        'prompt_' || verdict, item_id, bool_and(passed)::INTEGER, 1, outcome
    FROM verdicts JOIN (SELECT DISTINCT item_id, outcome FROM scores) USING (item_id)
    GROUP BY verdict, item_id, outcome
),

-- Sums are decimal, so that a result does not depend on the order in which threads add.
questions AS (
    SELECT
        subset, metric,
        sum((value * weight)::DECIMAL(28, 14)) AS points,
        sum(weight) AS n,
        sum(weight * (outcome <> 'answered')::INTEGER) AS n_unanswered,
        sum(weight * (outcome = 'refused')::INTEGER) AS n_refused,
        sum(weight * (outcome = 'invalid')::INTEGER) AS n_invalid,
        (sum(sum((value * weight)::DECIMAL(28, 14))) OVER pool)::DOUBLE / sum(sum(weight)) OVER pool AS mean
    FROM observations
    GROUP BY subset, metric, item_id
    WINDOW pool AS (PARTITION BY subset, metric)
),

means AS (
    SELECT
        subset, metric, mean AS value, count(*) AS n_items,
        sum(COLUMNS('^n$|^n_'))::BIGINT,
        bool_and(questions.n = 1 AND points IN (0, 1)) AS is_binomial,
        sum(((points::DOUBLE - mean * questions.n) ** 2)::DECIMAL(38, 18))::DOUBLE / sum(questions.n) ** 2
            * count(*) / greatest(count(*) - 1, 1) AS variance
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
    FROM (SELECT *, if(is_binomial, n_items, effective_n(value, variance, n_items)) AS size FROM estimates)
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
        avg(value ORDER BY subset) AS mean,
        avg(adjusted ORDER BY subset) AS centre,
        1.959963984540054 / count(*)
            * sqrt(sum(adjusted * (1 - adjusted) / (size + added - removed) ORDER BY subset)) AS margin,
        if(count(*) = 1, min(ci_low), greatest(0, least(mean, centre - margin))) AS ci_low,
        if(count(*) = 1, min(ci_high), least(1, greatest(mean, centre + margin))) AS ci_high
    FROM tasks
    GROUP BY metric
)

SELECT subset, metric, value, ci_low, ci_high, n, n_unanswered, n_refused, n_invalid, n_items
FROM (FROM intervals UNION ALL BY NAME SELECT *, 'macro' AS subset, mean AS value FROM macro_means)
ORDER BY metric, subset
