-- Which of KMMLU-Pro's licence exams a model passes. One row per current kmmlu_pro cell, metric and licence.
-- Shares are of the exam's points. A pass takes 40% in every subject and 60% overall, except that 변호사 has no
-- subject minimum and takes 900/1660, and 법무사 has no overall minimum. One elective suffices.
--
-- @@per: benchmark
-- @@needs: FROM current_cells WHERE benchmark_type = 'kmmlu_pro'
-- @metric: accuracy, or accuracy_official for the makers' reading of the replies.
-- @licence: The subset.
-- @value: The share over all the licence's questions, every elective included.
-- @lowest_subject: The lowest share among the required subjects and the best elective.
-- @passed: NULL under `limit`, or where the copy names no subjects.
-- @licences_passed: How many of the cell's licences are passed.
-- @licences: How many the cell has, of the 14.
WITH electives (licence, subject) AS (
    VALUES ('공인노무사', '경제학원론'), ('공인노무사', '경영학개론'), ('세무사', '상법'), ('세무사', '민법'), ('세무사', '행정소송법')
),

subjects AS (
    SELECT
        model, benchmark, shots, metric, scores.subset AS licence,
        [replace(name[9:], ' ', '') FOR name IN items.groups IF starts_with(name, 'subject:')][1] AS subject,
        fixed_sum(value * points) AS earned, fixed_sum(points) AS total
    FROM scores
    SEMI JOIN (FROM current_cells WHERE benchmark_type = 'kmmlu_pro') USING (model, benchmark, shots)
    JOIN items USING (benchmark, item_id)
    WHERE metric IN ('accuracy', 'accuracy_official')
    GROUP BY ALL
),

exams AS (
    SELECT
        model, benchmark, shots, metric, licence, fixed_sum(earned) / fixed_sum(total) AS value,
        least(min(earned / total) FILTER (NOT is_elective), max(earned / total) FILTER (is_elective)) AS lowest_subject,
        bool_and(subject IS NOT NULL) AS has_subjects
    FROM (SELECT *, coalesce(is_listed, false) AS is_elective FROM subjects
        LEFT JOIN (SELECT *, true AS is_listed FROM electives) USING (licence, subject))
    GROUP BY ALL
),

-- A score exactly at the mark passes, however it was rounded.
verdicts AS (
    SELECT
        *,
        CASE WHEN has_subjects AND NOT is_limited THEN
            (licence = '변호사' OR lowest_subject + 1e-9 >= 0.4)
            AND value + 1e-9 >= CASE licence WHEN '법무사' THEN 0 WHEN '변호사' THEN 900 / 1660 ELSE 0.6 END
        END AS passed
    FROM exams JOIN current_cells USING (model, benchmark, shots)
)

SELECT
    model, benchmark, shots, protocol, metric, licence, value, lowest_subject, passed,
    (sum(passed::INTEGER) OVER cell)::INTEGER AS licences_passed, (count(*) OVER cell)::INTEGER AS licences,
    is_sample, is_limited, is_partial, is_unreviewed
FROM verdicts
WINDOW cell AS (PARTITION BY model, benchmark, shots, metric)
ORDER BY benchmark, shots, metric, model, licence
