-- The groupings in `metrics` that a sub-instruction belongs to by its type.
CREATE MACRO instruction_groups(instruction_id) AS
    ['instruction:' || instruction_id, 'category:' || split_part(instruction_id, ':', 1)]
