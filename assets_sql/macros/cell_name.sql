-- A cell as a warning names it.
CREATE MACRO cell_name(model, benchmark, shots) AS printf('%s on %s, %d-shot', model, benchmark, shots)
