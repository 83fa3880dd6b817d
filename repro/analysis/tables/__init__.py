"""A study's tables: their shape, their printed values, their measured values and what each rests on."""
