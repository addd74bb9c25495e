-- A sum that does not depend on the order in which threads add, so that equal inputs give equal files.
-- Each term, which must be below a million, is rounded to a multiple of 2 ** -43.
CREATE MACRO fixed_sum(x) AS sum((x * 8796093022208::DOUBLE)::BIGINT)::DOUBLE / 8796093022208
