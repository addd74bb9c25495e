-- Results that others have published, for reference. They were not made by korbench, and are never ranked.
--
-- @model: The model or baseline, as the source names it.
-- @shots: NULL where the source does not say.
-- @protocol: The nearest of korbench's protocols. NULL where none is known, or none applies.
-- @subset: As in metrics.
-- @metric: The nearest of korbench's metrics.
-- @value: The published figure, as a fraction.
-- @source: Where it was published.
-- @note: Why it may differ from korbench's figure for the same model.
WITH haerae (
    model, protocol, shots,
    loan_words, rare_words, standard_nomenclature, reading_comprehension, history, general_knowledge, "macro"
) AS (
    VALUES
        ('Text-Davinci-003', 'generate', 3, 62.2, 62.2, 58.7, 60.1, 30.3, 21.4, 49.2),
        ('HyperCLOVA LK-D2', 'generate', 3, 83.1, 82.3, 78.0, 54.5, 81.6, 45.1, 70.8),
        ('Polyglot-Ko 1.3B', 'option_text', NULL, 76.33, 48.15, 58.82, 34.45, 60.64, 26.14, 50.76),
        ('Polyglot-Ko 3.8B', 'option_text', NULL, 78.7, 47.41, 64.71, 40.72, 69.68, 28.41, 54.94),
        ('Polyglot-Ko 5.8B', 'option_text', NULL, 82.84, 57.04, 67.32, 40.72, 79.79, 29.55, 59.54),
        ('Polyglot-Ko 12.8B', 'option_text', NULL, 87.57, 53.33, 61.44, 41.61, 80.32, 33.2, 59.58),
        ('UMT5-XXL', 'option_text', NULL, 58.58, 33.09, 41.83, 29.75, 21.81, 21.59, 34.44)
),

kornat (model, sva, a_sva, n_sva, accuracy) AS (
    VALUES
        ('Llama-2 70B', .252, .315, .370, .322),
        ('GPT-3.5-Turbo', .290, .435, .315, .320),
        ('GPT-4', .260, .448, .300, .386),
        ('Claude-1', .286, .407, .321, .335),
        ('HyperCLOVA X', .253, .318, .414, .707),
        ('PaLM-2', .331, .532, .302, .664),
        ('Gemini Pro', .303, .513, .312, .639)
),

kornat_references (model, sva, a_sva, n_sva, accuracy) AS (
    VALUES
        ('Best (unweighted)', .421, .613, .612, NULL),
        ('Best (age and gender)', .422, .614, .613, NULL),
        ('Best (final weights)', .450, .626, .625, NULL),
        ('All-Neutral (unweighted)', .196, .196, .408, NULL),
        ('All-Neutral (age and gender)', .194, .194, .407, NULL),
        ('All-Neutral (final weights)', .190, .190, .388, NULL),
        ('Reference score', NULL, NULL, NULL, .6)
),

kite (model, kite_general, kite_korean) AS (
    VALUES
        ('GPT-4o', 89.35, 61.42),
        ('GPT-3.5-turbo', 75.92, 46.19),
        ('Llama 3 8B Instruct', 70.83, 51.77),
        ('Gemma 7B Instruct', 76.85, 48.73),
        ('EEVE v1.0 10.8B Instruct', 75.92, 48.73),
        ('HyperCLOVA X 003', 60.64, 45.68),
        ('SOLAR 1 Mini Chat', 46.29, 32.99)
),

judged (benchmark_type, model, figure, source, note) AS (
    VALUES
        ('logickor', 'Gukbap-Mistral-7B', 6.06, 'LogicKor''s repository', 'Judge: gpt-4-1106-preview. Strategy: default.'),
        ('logickor', 'EXAONE 3.5 32B', 9.06, 'The model''s makers', 'The judge and the strategy are unconfirmed.'),
        ('logickor', 'Kanana Flag 32.5B', 9.524, 'The model''s makers', 'The judge and the strategy are unconfirmed.'),
        ('komt_bench', 'EXAONE 3.0 7.8B', 8.92, 'KoMT-Bench''s repository', 'Judge: gpt-4-0613.'),
        ('komt_bench', 'Gemma 2 9B', 7.92, 'KoMT-Bench''s repository', 'Judge: gpt-4-0613. EXAONE 3.5''s card gives 7.10.'),
        ('komt_bench', 'Llama 3.1 8B', 6.06, 'KoMT-Bench''s repository', 'Judge: gpt-4-0613. EXAONE 3.5''s card gives 4.85.')
),

figures (benchmark_type, model, shots, protocol, subset, metric, value, source, note) AS (
    SELECT
        'haerae', model, shots, protocol, subset, 'accuracy', figure / 100,
        'HAE-RAE Bench (arXiv 2309.02706), the authors'' README',
        'The wording of the paper''s prompt is not confirmed.'
    FROM (UNPIVOT haerae ON COLUMNS(* EXCLUDE (model, protocol, shots)) INTO NAME subset VALUE figure)
    UNION ALL
    SELECT
        'hrm8k', 'GPT-4o', 0, 'generate', subset, 'accuracy_official', figure / 100,
        'HRM8K (arXiv 2501.02448), the authors'' README', 'The prompt is the one that korbench uses.'
    FROM (
        VALUES ('gsm8k', 91.21), ('math', 74.45), ('omni_math', 30.75), ('mmmlu', 68.72), ('ksm', 22.83), ('macro', 57.59)
    ) AS hrm8k (subset, figure)
    UNION ALL
    SELECT
        'hrm8k', model, NULL, 'generate', 'macro', 'accuracy', figure / 100, 'The model''s card',
        'The card does not say which prompt or scorer was used, nor whether the subsets were averaged or pooled.'
    FROM (VALUES ('K-EXAONE', 90.9), ('A.X K1', 84.3), ('Mi:dm 2.0 Base', 52.9)) AS cards (model, figure)
    UNION ALL
    SELECT
        'kobalt', model, 0, 'generate', 'all', 'accuracy_official', figure, 'KoBALT (arXiv 2505.16125), the authors'' README',
        'The prompt is the one that korbench uses. The source gives two digits.'
    FROM (VALUES ('Claude 3.7 Sonnet', .61), ('GPT-4o', .44), ('Qwen2.5-7B', .19)) AS kobalt (model, figure)
    UNION ALL
    SELECT
        benchmark_type, model, NULL, 'generate', 'all', 'accuracy', figure / 100, source,
        'The card does not say which prompt or scorer was used'
            || if(benchmark_type = 'kmmlu_pro', ', nor whether questions were weighted by their points.', '.')
    FROM (
        VALUES
            ('kobalt', 'K-EXAONE', 61.8, 'The model''s card'),
            ('kobalt', 'A.X K2', 73.0, 'The model''s card'),
            ('kobalt', 'A.X K1', 48.8, 'The model''s card. A.X K2''s card gives it 51.0.'),
            ('kmmlu_pro', 'EXAONE 4.0 32B, thinking', 67.7, 'The model''s card'),
            ('kmmlu_pro', 'EXAONE 4.0 32B, not thinking', 60.0, 'The model''s card'),
            ('kmmlu_pro', 'A.X K1', 68.1, 'The model''s card'),
            ('kmmlu_redux', 'EXAONE 4.0 32B, thinking', 72.7, 'The model''s card'),
            ('kmmlu_redux', 'EXAONE 4.0 32B, not thinking', 64.8, 'The model''s card'),
            ('kmmlu_redux', 'A.X K1', 77.9, 'The model''s card')
    ) AS cards (benchmark_type, model, figure, source)
    UNION ALL
    SELECT
        'kmmlu_hard', model, shots, 'generate', 'all', 'accuracy', figure / 100,
        'github.com/hsr87/evaluate-llm-on-korean-dataset', 'It uses a prompt of its own.' || note
    FROM (
        VALUES
            ('Phi-4', 0, 24.24, ''),
            ('Llama 3.1 8B Instruct', NULL, 24.03, ''),
            ('GPT-5-mini', 0, 60.61, ' It leaves out 60 failed requests. With those as unanswered, the same replies score 0.5972.')
    ) AS hard (model, shots, figure, note)
    UNION ALL
    SELECT
        'haerae', 'GPT-5-chat', NULL, 'generate', 'all', 'accuracy', 0.8432,
        'github.com/hsr87/evaluate-llm-on-korean-dataset',
        'It leaves out the requests that failed. With those as unanswered, the same replies score 0.7939.'
    UNION ALL
    SELECT
        if(metric = 'accuracy', 'kornat_knowledge', 'kornat_social'), model, shots, protocol, 'all', metric, figure,
        'KorNAT (arXiv 2402.13605)', note
    FROM (
        UNPIVOT (
            SELECT
                *, 0 AS shots, 'generate' AS protocol,
                'The mean over five wordings. A second model matched unclear replies to options.' AS note
            FROM kornat
            UNION ALL
            SELECT *, NULL, NULL, 'A reference point, not a model.' FROM kornat_references
        ) ON sva, a_sva, n_sva, accuracy INTO NAME metric VALUE figure
    )
    UNION ALL
    SELECT
        benchmark_type, model, 0, 'generate', 'all', 'instruction_strict', figure / 100, 'KITE (arXiv 2510.15558)',
        if(benchmark_type = 'kite_general', 'Not comparable: it covers an unknown 216 of the 562 sub-instructions. ', '')
            || 'The paper does not say strict or loose. Its code samples replies, and scores an open model''s '
            || 'prompt with its reply.'
    FROM (UNPIVOT kite ON kite_general, kite_korean INTO NAME benchmark_type VALUE figure)
    UNION ALL
    SELECT
        benchmark_type, model, 0, 'generate', 'all', 'judge_score', figure / 10, source,
        note || ' Scores compare only under one judge.'
    FROM judged
)

SELECT * REPLACE (round(value, 4)::DOUBLE AS value, shots::INTEGER AS shots)
FROM figures
ORDER BY benchmark_type, model, metric, subset
