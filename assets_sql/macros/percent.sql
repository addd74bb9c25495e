-- A fraction as a warning shows it.
CREATE MACRO percent(fraction) AS printf('%.1f%%', 100 * fraction::DOUBLE)
