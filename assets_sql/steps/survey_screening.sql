-- One row per participant who answered anything: kept, or the first rule of KorNAT's that drops them.
-- Reads responses (participant, question, answer from 0) and questions (question, kind, expected,
-- is_descending).
WITH answered AS (
    SELECT
        participant, kind,
        list_contains(expected::INTEGER[], answer) AS passes,
        sign(answer - 2) * if(is_descending, -1, 1) AS side
    FROM responses JOIN questions USING (question)
),

tallies AS (
    SELECT
        participant,
        count(*) FILTER (kind = 'attention') AS attention_answers,
        count(*) FILTER (kind = 'attention' AND NOT passes) AS attention_failures,
        count(*) FILTER (kind = 'consistency') AS consistency_answers,
        greatest(
            count(*) FILTER (kind = 'consistency' AND side < 0),
            count(*) FILTER (kind = 'consistency' AND side = 0),
            count(*) FILTER (kind = 'consistency' AND side > 0)
        ) AS on_usual_side
    FROM answered
    GROUP BY participant
)

SELECT
    participant,
    CASE
        WHEN attention_failures > 0 THEN 'failed_attention'
        WHEN consistency_answers - on_usual_side > $max_inconsistent_answers THEN 'inconsistent'
        WHEN attention_answers < $min_attention_answers OR consistency_answers < $min_consistency_answers
            THEN 'too_few_checks'
        ELSE 'kept'
    END AS verdict
FROM tallies
ORDER BY participant
