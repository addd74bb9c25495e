"""Reading Korean: answer extraction, morphology and numerals."""
