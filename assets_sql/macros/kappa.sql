-- Cohen's kappa, from the observed agreement and that expected by chance. NULL where neither side varies.
CREATE MACRO kappa(observed, expected) AS CASE WHEN expected < 1 - 1e-12 THEN (observed - expected) / (1 - expected) END
