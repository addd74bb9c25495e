-- Each pair's own test, which no third cell changes. One row per subset, metric and pair of current cells that
-- share a benchmark and a protocol, and differ in either model or shots. Questions are the independent
-- samples: the wordings, rotations and sub-instructions of one question form a cluster.
--
-- @@per: pair
-- @subset: As in metrics.
-- @model_a: The first cell's model.
-- @shots_a: The first cell's shots.
-- @model_b: The second cell's model.
-- @shots_b: The second cell's shots.
-- @value_a: The first cell's value.
-- @value_b: The second cell's value.
-- @difference: value_a minus value_b.
-- @ci_low: The lower end of the difference's 95% interval, not adjusted for other tests.
-- @ci_high: The upper end of that interval.
-- @test: mcnemar_exact, paired_t, stratified_t for a macro mean, or sign where every question differs alike.
-- @p_value: Two-sided.
-- @n_items: The questions that both cells were given.
-- @n_a_better: For McNemar's test, the questions that only the first cell got right.
-- @n_b_better: For McNemar's test, the questions that only the second cell got right.
-- @std_error: The difference's standard error, with questions as the samples.
WITH numbered_cells AS MATERIALIZED (
    -- To have only some pairs, a caller adds these two marks. Each pair then has one cell of each kind.
    SELECT *, row_number() OVER ()::INTEGER AS cell
    FROM (FROM current_cells UNION ALL BY NAME SELECT true AS is_new, true AS is_rival WHERE false)
),

-- Items that belong to the same groupings form a block. Each block is compared once, and groupings add blocks.
numbered_items AS MATERIALIZED (
    SELECT
        benchmark, item_id,
        row_number() OVER (ORDER BY benchmark, item_id)::INTEGER AS question,
        list_concat([subset, 'all'], groups) AS subsets,
        dense_rank() OVER (ORDER BY subsets)::INTEGER AS block
    FROM items
),

scored AS (
    SELECT
        cell, metric, block, question,
        fixed_sum(value * weight * scores.points) AS points, fixed_sum(weight * scores.points) AS n
    FROM scores
    JOIN numbered_cells USING (model, benchmark, shots)
    JOIN numbered_items USING (benchmark, item_id)
    WHERE value IS NOT NULL  -- as it is throughout where replies are only collected for people
    GROUP BY ALL
),

verdict_counts AS (
    SELECT
        cell, subset, question, count(*)::DOUBLE AS n,
        count_if(strict) AS instruction_strict,
        count_if(loose) AS instruction_loose,
        count_if(corrected) AS instruction_corrected
    FROM (
        SELECT *, unnest(list_concat(instruction_groups(instruction_id), groups)) AS subset FROM instruction_checks
    )
    JOIN numbered_cells USING (model, benchmark, shots)
    JOIN numbered_items USING (benchmark, item_id)
    GROUP BY ALL
),

checked AS (
    FROM verdict_counts
    UNPIVOT (points FOR metric IN (instruction_strict, instruction_loose, instruction_corrected))
),

-- One vector per cell and block, so that a pair costs one distance, and not a row for each question.
vectors AS (
    SELECT
        cell, metric, block, subset,
        list(points ORDER BY question) AS vector,
        count(*) AS questions,
        sum(n) AS total_n,
        sum(n * n) AS n_squared,
        fixed_sum(points * n) AS points_by_n,
        bool_and(n = 1 AND points IN (0, 1)) AS is_binary,
        bit_xor(hash(question, n)) AS layout
    FROM (FROM scored UNION ALL BY NAME FROM checked)
    GROUP BY ALL
),

sides AS MATERIALIZED (
    SELECT
        vectors.* EXCLUDE (subset, block, layout), model, benchmark, shots, protocol,
        coalesce(subsets, [subset]) AS subsets,
        list_sum(vector) AS points,
        -- Equal only for the same block of cells that hold the very same questions.
        hash(benchmark, protocol, metric, block, subset, sum(layout) OVER (PARTITION BY cell, metric)) AS pairing
    FROM vectors
    JOIN numbered_cells USING (cell)
    LEFT JOIN (SELECT DISTINCT block, subsets FROM numbered_items) USING (block)
),

cell_pairs AS (
    SELECT a.cell AS cell_a, b.cell AS cell_b
    FROM numbered_cells a JOIN numbered_cells b USING (benchmark, protocol)
    WHERE ((a.shots = b.shots AND a.model < b.model) OR (a.model = b.model AND a.shots > b.shots))
        AND coalesce((a.is_new AND b.is_rival) OR (a.is_rival AND b.is_new), true)
),

blocks AS (
    SELECT
        cell_a, cell_b, a.metric, a.subsets, a.questions, a.total_n, a.n_squared,
        a.points AS points_a, b.points AS points_b,
        a.is_binary AND b.is_binary AS is_binary,
        a.points_by_n - b.points_by_n AS gaps_by_n,
        list_distance(a.vector, b.vector) ** 2 AS gaps_squared
    FROM cell_pairs
    JOIN sides a ON a.cell = cell_a
    JOIN sides b ON b.cell = cell_b AND a.pairing = b.pairing
),

sums AS (
    SELECT
        cell_a, cell_b, metric, subset,
        bool_or(subset = subsets[1] AND len(subsets) > 1) AS is_task,
        bool_and(is_binary) AS is_binary,
        sum(questions)::BIGINT AS n_items,
        sum(COLUMNS('^(total_n|n_squared)$')),
        sum(COLUMNS('^(points|gaps)_')::DECIMAL(38, 12))::DOUBLE
    FROM (SELECT *, unnest(subsets) AS subset FROM blocks)
    GROUP BY cell_a, cell_b, metric, subset
),

-- The cluster-robust variance of a ratio. Where questions weigh alike, it is that of the paired t-test.
estimates AS MATERIALIZED (
    SELECT
        cell_a, cell_b, metric, subset, is_task, is_binary, n_items, false AS is_stratified,
        points_a / total_n AS value_a,
        points_b / total_n AS value_b,
        (points_a - points_b) / total_n AS difference,
        round((gaps_squared + points_a - points_b) / 2)::BIGINT AS only_a,
        round((gaps_squared - points_a + points_b) / 2)::BIGINT AS only_b,
        gaps_squared - 2 * difference * gaps_by_n + difference ** 2 * n_squared AS spread,
        if(n_items > 1 AND spread > 1e-9 * (1 + gaps_squared), spread / total_n ** 2 * n_items / (n_items - 1), 0)
            AS variance,
        n_items - 1 AS degrees
    FROM sums
),

-- Subsets are independent. A small one can show no spread by luck, and then gets that of one differing question.
macro_means AS (
    SELECT
        cell_a, cell_b, metric, 'macro' AS subset,
        count(*) > 1 AS is_stratified,
        count(*) = 1 AND bool_and(is_binary) AS is_binary,
        sum(COLUMNS('^(n_items|only_.)$'))::BIGINT,
        fixed_sum(value_a) / count(*) AS value_a,
        fixed_sum(value_b) / count(*) AS value_b,
        fixed_sum(difference) / count(*) AS difference,
        list_sum(list_sort(list(part))) AS total,
        if(count(*) = 1, any_value(variance), total / count(*) ** 2) AS variance,
        total ** 2 / nullif(list_sum(list_sort(list(part ** 2 / greatest(degrees, 1)))), 0) AS degrees
    FROM (SELECT *, if(variance = 0, 1 / n_items ** 2, variance) AS part FROM estimates WHERE is_task)
    GROUP BY cell_a, cell_b, metric
),

tested AS MATERIALIZED (
    SELECT
        *,
        CASE
            WHEN is_binary THEN 'mcnemar_exact'
            WHEN variance = 0 THEN 'sign'
            WHEN is_stratified THEN 'stratified_t'
            ELSE 'paired_t'
        END AS test,
        least(1, CASE test
            WHEN 'mcnemar_exact' THEN 2 * binomial_tail(greatest(only_a, only_b), only_a + only_b, 0.5)
            WHEN 'sign' THEN if(abs(difference) < 1e-11, 1, 2 * 0.5 ** n_items)
            ELSE t_test_p(difference, variance, degrees)
        END) AS p_value,
        -- Bonett and Price add one question that differs in each direction. Where no question departs from
        -- the rest, a share of 1 - 0.025 ** (1 / n) of those not asked still might, by any amount.
        CASE test
            WHEN 'mcnemar_exact' THEN (only_a - only_b) / (n_items + 2)
            WHEN 'sign' THEN difference * 0.025 ** (1 / n_items)
            ELSE difference
        END AS centre,
        CASE test
            WHEN 'mcnemar_exact'
                THEN 1.959963984540054 * sqrt(((only_a + only_b + 2) / (n_items + 2) - centre ** 2) / (n_items + 2))
            WHEN 'sign' THEN 1 - 0.025 ** (1 / n_items)
            ELSE t_quantile(degrees, 0.975) * sqrt(variance)
        END AS margin
    FROM (FROM estimates UNION ALL BY NAME FROM macro_means)
)

SELECT
    a.benchmark, a.protocol, subset, metric,
    a.model AS model_a, a.shots AS shots_a, b.model AS model_b, b.shots AS shots_b,
    value_a, value_b, difference,
    greatest(-1, centre - margin) AS ci_low,
    least(1, centre + margin) AS ci_high,
    test, p_value, n_items,
    if(is_binary, only_a, NULL) AS n_a_better,
    if(is_binary, only_b, NULL) AS n_b_better,
    a.is_sample, a.is_limited, a.is_partial, a.is_unreviewed, sqrt(variance) AS std_error
FROM tested JOIN numbered_cells a ON a.cell = cell_a JOIN numbered_cells b ON b.cell = cell_b
