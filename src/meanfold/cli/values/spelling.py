"""How people spell values, as SQL over text."""

from meanfold.cli.process.workspace import literal

_MISSING = r"(?i)#?n/?a|<na>|nan|nat|null|none|nil|\\n|[-\x{2013}\x{2014}?.]+|#[a-z/0]+[!?]"


def tidy(text: str) -> str:
    """Text without the differences that nobody can see; null if nothing is left."""
    spaced = f"replace(replace({text}, chr(160), ' '), chr(8239), ' ')"
    return f"nullif(trim(nfc_normalize({spaced}), ' ' || chr(9) || chr(10) || chr(13)), '')"


def plain(text: str) -> str:
    """`tidy` text without what depends on the program that wrote it: ``1.0`` and ``TRUE``."""
    whole = rf"regexp_replace({tidy(text)}, '^(-?(0|[1-9]\d*))[.,]0$', '\1')"
    return f"CASE WHEN lower({whole}) IN ('true', 'false') THEN lower({whole}) ELSE {whole} END"


def fits(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def is_missing_word(text: str) -> str:
    """``NA`` and its kin. They are missing among numbers and dates, but never in a key."""
    return fits(text, _MISSING)


def number_pattern(mark: str) -> str:
    """Numbers with this decimal mark, with or without thousands set apart."""
    point, groups = (r"\.", ", '") if mark == "point" else (",", ". '")
    whole = r"\d+" + "".join(rf"|[1-9]\d{{0,2}}([{group}]\d{{3}})+" for group in groups)
    return rf"(?i)[+-]?((({whole})({point}\d*)?|{point}\d+)(e[+-]?\d+)?|inf(inity)?)"


def is_number(text: str) -> str:
    return fits(text, f"{number_pattern('point')}|{number_pattern('comma')}")


def to_number(text: str, mark: str) -> str:
    groups = "[, '']" if mark == "point" else "[. '']"
    return f"TRY_CAST(replace(regexp_replace({text}, '{groups}', '', 'g'), ',', '.') AS DOUBLE)"
