"""The types of the source columns that a set read, as the macro `_read_column_types` records them."""

ColumnTypes = dict[str, dict[str, str]]
"""By input and lowercase column, each Spark type other than string. Earlier releases recorded none: those have None."""
FILE_DURATION_TYPE = "decimal(31,6)"
"""The type in which the file loader stores the seconds of a duration."""


def get_column_type(column_types: ColumnTypes | None, input_name: str, column_name: str) -> str:
    """Return the Spark type of the column `column_name` of the input `input_name`."""
    return (column_types or {}).get(input_name, {}).get(column_name.lower(), "string")


def is_duration_type(type_name: str) -> bool:
    """Return whether the Spark type `type_name` holds durations, which count as their seconds."""
    intervals = ("interval day", "interval hour", "interval minute", "interval second")
    return type_name == FILE_DURATION_TYPE or type_name.startswith(intervals)


def accepts_durations(fitted_types: ColumnTypes | None, input_name: str, column_name: str) -> bool:
    """Return whether a model with `fitted_types` can read a duration as a number in the column `column_name`.

    It cannot if it was fitted on plain numbers there, since their unit is unknown. With no inputs in
    `fitted_types`, nothing was recorded against it.
    """
    return fitted_types == {} or is_duration_type(get_column_type(fitted_types, input_name, column_name))
