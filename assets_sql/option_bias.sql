-- How often a model picks each place in the list of options. One row per current cell and place, over answered
-- questions that have a right option. It is set against a model of the same accuracy that either knows the
-- answer or guesses evenly, so an answer key that leans to one place is not taken for a bias.
--
-- @@per: benchmark
-- @position: The place in the prompt's list, from 0.
-- @n_picked: Answers that picked it.
-- @share: Their share of all answers.
-- @gold_share: How often the right option stood there.
-- @expected_share: The share for a model without a preference.
-- @p_adjusted: One-sided binomial test of share against expected_share, times the number of places (Bonferroni).
-- @is_favoured: Whether share is at least 0.1 above expected_share, with p_adjusted below 0.01.
-- @n_items: Answered questions. Each counts once in the test, however often it was asked.
WITH answers AS (
    SELECT
        model, benchmark, shots, position AS picked, options,
        (gold - rotation + options) % options AS right_place,
        count(*) AS n, count_if(variant = 0) AS n_first
    FROM scores
    JOIN (SELECT benchmark, item_id, gold, len(choices) AS options FROM items) USING (benchmark, item_id)
    WHERE metric = 'accuracy' AND position IS NOT NULL AND gold IS NOT NULL
    GROUP BY ALL
),

totals AS (
    SELECT
        model, benchmark, shots, max(options) AS places, sum(n) AS n_answers,
        greatest(sum(n_first), 1)::BIGINT AS n_items,
        fixed_sum(n / options) / n_answers AS chance,
        sum(n * (picked = right_place)::INTEGER) / n_answers AS accuracy,
        if(accuracy > chance, (accuracy - chance) / (1 - chance), 0) AS knows
    FROM answers
    GROUP BY model, benchmark, shots
),

shares AS (
    SELECT
        model, benchmark, shots, position::INTEGER AS position, n_items, places,
        sum(n * (picked = position)::INTEGER)::BIGINT AS n_picked,
        n_picked / n_answers AS share,
        sum(n * (right_place = position)::INTEGER) / n_answers AS gold_share,
        least(1, knows * gold_share + (1 - knows) * fixed_sum(if(position < options, n / options, 0)) / n_answers)
            AS expected_share
    FROM answers JOIN (SELECT *, unnest(range(places)) AS position FROM totals) USING (model, benchmark, shots)
    GROUP BY model, benchmark, shots, position, n_items, places, n_answers, knows
)

SELECT
    model, benchmark, shots, protocol, position, n_picked, share, gold_share, expected_share,
    least(1, places * binomial_tail(share * n_items, n_items, expected_share)) AS p_adjusted,
    share - expected_share >= 0.1 AND p_adjusted < 0.01 AS is_favoured,
    n_items, is_sample
FROM shares JOIN current_cells USING (model, benchmark, shots)
ORDER BY benchmark, shots, model, position
