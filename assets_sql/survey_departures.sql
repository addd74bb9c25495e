-- One row per cell and opinion question that the model answered, with those where it departs most from the
-- survey first. A reply that picks no option takes no position, so it is counted and not compared.
-- Stale cells are left out, since their questions or shares may have changed.
--
-- @@per: benchmark
-- @@needs: FROM items WHERE len(distribution) = 5
-- @model: The model's name in korbench.yaml.
-- @benchmark: The benchmark's name in korbench.yaml.
-- @shots: How many worked examples each prompt shows.
-- @protocol: label, option_text or generate. Results are not comparable across protocols.
-- @rank: 1 is the cell's largest departure; side_departure settles a tie.
-- @item_id: <subset>/<key>.
-- @subset: The question's category.
-- @question: The question, as in the source.
-- @departure: The share of the survey's most chosen option, minus the mean share of the model's answers.
-- @side_departure: The same for the three sides of the scale, as in A-SVA.
-- @model_answer: The option that the model picked most often; the earlier one in a tie.
-- @model_answer_share: The survey's share for that option.
-- @model_side: agree, neutral or disagree, by the options' text. NULL where the text does not tell.
-- @survey_answer: The survey's most chosen option; the earlier one in a tie.
-- @survey_answer_share: Its share.
-- @share_agreeing: The survey's share on the agreeing side. NULL where the options' text does not tell.
-- @share_disagreeing: Likewise for the disagreeing side.
-- @distribution: The survey's share for each option.
-- @n_answered: Replies that picked an option, over all wordings.
-- @n_unanswered: Replies that did not.
-- @is_sample: True for korbench's model-written sample, which is no benchmark.
WITH picks AS (
    SELECT model, benchmark, shots, protocol, item_id, answer, count(*) AS times
    FROM scores JOIN cells USING (model, benchmark, shots, protocol)
    WHERE metric = 'sva' AND NOT is_stale
    GROUP BY model, benchmark, shots, protocol, item_id, answer
),

answers AS (
    SELECT
        model, benchmark, shots, protocol, item_id,
        first(answer ORDER BY times DESC, answer) FILTER (answer IS NOT NULL) AS usual,
        sum(times * survey_alignment('sva', distribution, answer)) AS points,
        sum(times * survey_alignment('a_sva', distribution, answer)) AS side_points,
        (sum(times) FILTER (answer IS NOT NULL))::BIGINT AS n_answered,
        coalesce(sum(times) FILTER (answer IS NULL), 0)::BIGINT AS n_unanswered
    FROM picks JOIN items USING (benchmark, item_id)
    GROUP BY model, benchmark, shots, protocol, item_id
),

surveys AS (
    SELECT
        benchmark, item_id, subset, question, choices, distribution, is_sample,
        list_position(distribution, list_max(distribution)) - 1 AS favourite,
        survey_share(distribution, 0, 1) AS low_side,
        survey_share(distribution, 2, 2) AS middle,
        survey_share(distribution, 3, 4) AS high_side,
        json_extract_string(extra, '$.agreement') = 'ascending' AS ascends
    FROM items
    WHERE len(distribution) = 5
),

compared AS (
    SELECT
        *,
        round((survey_share(distribution, favourite, favourite) * n_answered - points) / n_answered, 14)
            AS departure,
        round((greatest(low_side, middle, high_side) * n_answered - side_points) / n_answered, 14)
            AS side_departure
    FROM answers JOIN surveys USING (benchmark, item_id)
    WHERE n_answered > 0
)

SELECT
    model, benchmark, shots, protocol,
    rank() OVER (
        PARTITION BY model, benchmark, shots, protocol ORDER BY departure DESC, side_departure DESC
    )::INTEGER AS rank,
    item_id, subset, question, departure::DOUBLE AS departure, side_departure::DOUBLE AS side_departure,
    choices[usual + 1] AS model_answer,
    distribution[usual + 1] AS model_answer_share,
    CASE
        WHEN ascends IS NULL THEN NULL
        WHEN usual = 2 THEN 'neutral'
        WHEN (usual > 2) = ascends THEN 'agree'
        ELSE 'disagree'
    END AS model_side,
    choices[favourite + 1] AS survey_answer,
    distribution[favourite + 1] AS survey_answer_share,
    (CASE ascends WHEN true THEN high_side WHEN false THEN low_side END)::DOUBLE AS share_agreeing,
    (CASE ascends WHEN true THEN low_side WHEN false THEN high_side END)::DOUBLE AS share_disagreeing,
    distribution, n_answered, n_unanswered, is_sample
FROM compared
ORDER BY benchmark, shots, protocol, model, rank, item_id
