"""Cutting text into tokens: its words, and the short runs of characters within them.

`tokens_of` does it for one text, in plain Python. `Texts` gives the same tokens for a column.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from meanfold.data.arithmetic import Floats, Integers

_LONGEST_RUN = 4
"""The most characters in a run."""
_FEWEST_BYTES = 3
"""The fewest bytes in a run: three Latin letters, two Cyrillic ones or one Chinese character."""


class _Kept(dict[int, int | str]):
    """A table for ``str.translate`` that keeps letters, marks, digits and pictures.

    Every other character becomes a space.
    """

    def __missing__(self, point: int) -> int | str:
        category = unicodedata.category(chr(point))
        self[point] = point if category[0] in "LMN" or category == "So" else " "
        return self[point]


_KEPT = _Kept({0: 0})  # NUL is kept, as it stands between texts that are cleaned together.


def _cleaned(text: str, *, keep_recent: bool) -> str:
    """Return a text's words in lower case, between spaces, the same on every Python.

    Python's Unicode tables are never asked about a recent character, as versions disagree on those.
    With ``keep_recent`` it stays as it is, like a letter. Otherwise it separates words.
    """
    pieces = split_at_recent(text)
    older = [_folded(piece) for piece in pieces[::2]]
    if not keep_recent:
        return " ".join(older)
    pieces[::2] = older
    return "".join(pieces)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_KEPT)


def tokens_of(text: str, *, keep_recent: bool = True) -> Iterator[str]:
    """Yield a text's tokens, with repeats. A space in a token marks a word's start or end."""
    cleaned = _cleaned(text.replace("\0", " "), keep_recent=keep_recent)
    words = [f" {word} " for word in cleaned.split()]
    yield from words
    for word in words:
        for size in range(1, _LONGEST_RUN + 1):
            for start in range(len(word) - size + 1):
                run = word[start : start + size]
                if len(run.encode()) >= _FEWEST_BYTES:
                    yield run


@dataclass(frozen=True)
class Texts:
    """The tokens of many texts. Each distinct word is cut into tokens only once."""

    words: sparse.csr_array
    """How often each text holds each word."""
    parts: sparse.csr_array
    """How often each word holds each token."""
    tokens: pa.Array
    """The distinct tokens, in the order of the columns of ``parts``."""

    @classmethod
    def of(cls, texts: pa.Array, *, keep_recent: bool = True) -> "Texts":
        texts = pc.replace_substring(texts.cast(pa.large_string()).fill_null(""), "\0", " ")
        # Cleaning all texts as one string takes a few calls of Python, not a few for each text.
        joined = _cleaned("\0".join(texts.to_pylist()), keep_recent=keep_recent)
        cleaned = pa.array([joined], pa.large_string())
        split = pc.split_pattern(pc.split_pattern(cleaned, "\0").flatten(), " ")
        is_word = pc.not_equal(split.flatten(), "")
        text_of_word = pc.list_parent_indices(split).filter(is_word).to_numpy()
        words, distinct_words = _counted(text_of_word, split.flatten().filter(is_word), len(texts))
        word_of_token, all_tokens = _tokens_in(distinct_words)
        parts, tokens = _counted(word_of_token, all_tokens, len(distinct_words))
        return cls(words, parts, tokens)

    @cached_property
    def scale(self) -> Floats:
        """One over the root of each text's number of tokens, so that long texts do not dominate."""
        return np.asarray(np.maximum(self.words @ self.parts.sum(axis=1), 1) ** -0.5)

    def scores(self, effects: Floats) -> Floats:
        """Return each text's scaled sum of its tokens' effects, for each column of ``effects``."""
        return np.asarray(self.words @ (self.parts @ effects) * self.scale[:, None])

    def by_token(self, values: Floats) -> Floats:
        """Return each token's sum of the scaled values of its texts: the transpose of `scores`."""
        parts, words = self._transposed
        return np.asarray(parts @ (words @ (values * self.scale[:, None])))

    @cached_property
    def _transposed(self) -> tuple[sparse.csc_array, sparse.csc_array]:
        return self.parts.T, self.words.T


def _tokens_in(words: pa.Array) -> tuple[Integers, pa.Array]:
    """Return every token of every word, and before that the number of each token's word."""
    space, nothing = (pa.scalar(text, words.type) for text in (" ", ""))
    words = pc.binary_join_element_wise(space, words, space, nothing)
    word_of_character = np.repeat(np.arange(len(words)), pc.utf8_length(words).to_numpy())
    data = words.buffers()[2] or pa.py_buffer(b"")
    raw = np.frombuffer(data, np.uint8, pc.binary_length(words).to_numpy().sum())
    # In UTF-8, a byte starts a character unless its top two bits are 10.
    character_starts = np.append(np.flatnonzero(raw >> 6 != 2), len(raw))

    word_numbers = [np.arange(len(words))]
    tokens = [words]
    for size in range(1, _LONGEST_RUN + 1):
        # Runs that lie end to end are one Arrow array over the same bytes. There is one such
        # array for each character at which the first run may start.
        for first in range(min(size, len(character_starts))):
            edges = np.arange(first, len(character_starts), size)
            offsets = character_starts[edges]
            runs = pa.LargeStringArray.from_buffers(len(edges) - 1, pa.py_buffer(offsets), data)
            word = word_of_character[edges[:-1]]
            is_within_word = word == word_of_character[edges[1:] - 1]
            kept = is_within_word & (np.diff(offsets) >= _FEWEST_BYTES)
            word_numbers.append(word[kept])
            tokens.append(runs.filter(kept))
    return np.concatenate(word_numbers), pa.concat_arrays(tokens)


def _counted(
    owners: Integers, values: pa.Array, n_owners: int
) -> tuple[sparse.csr_array, pa.Array]:
    """Return how often each owner holds each distinct value, and those distinct values."""
    coded = values.dictionary_encode()
    entries = np.ones(len(owners)), (owners.astype(np.int32), coded.indices.to_numpy())
    return sparse.csr_array(entries, shape=(n_owners, len(coded.dictionary))), coded.dictionary


# The characters that came after Unicode 14, the version of Python 3.11, or are yet to come
#
# Each Python has its own Unicode tables, so what it says of these characters differs. Saved
# encoders depend on this list: it must stay at Unicode 14 when the oldest supported Python changes.


# The first code point of each unassigned range and the first after it, without the noncharacters.
_HEXADECIMAL_EDGES = """
378 37A 380 384 38B 38C 38D 38E 3A2 3A3 530 531 557 559 58B 58D 590 591 5C8 5D0 5EB 5EF 5F5 600 70E
70F 74B 74D 7B2 7C0 7FB 7FD 82E 830 83F 840 85C 85E 85F 860 86B 870 88F 890 892 898 984 985 98D 98F
991 993 9A9 9AA 9B1 9B2 9B3 9B6 9BA 9BC 9C5 9C7 9C9 9CB 9CF 9D7 9D8 9DC 9DE 9DF 9E4 9E6 9FF A01 A04
A05 A0B A0F A11 A13 A29 A2A A31 A32 A34 A35 A37 A38 A3A A3C A3D A3E A43 A47 A49 A4B A4E A51 A52 A59
A5D A5E A5F A66 A77 A81 A84 A85 A8E A8F A92 A93 AA9 AAA AB1 AB2 AB4 AB5 ABA ABC AC6 AC7 ACA ACB ACE
AD0 AD1 AE0 AE4 AE6 AF2 AF9 B00 B01 B04 B05 B0D B0F B11 B13 B29 B2A B31 B32 B34 B35 B3A B3C B45 B47
B49 B4B B4E B55 B58 B5C B5E B5F B64 B66 B78 B82 B84 B85 B8B B8E B91 B92 B96 B99 B9B B9C B9D B9E BA0
BA3 BA5 BA8 BAB BAE BBA BBE BC3 BC6 BC9 BCA BCE BD0 BD1 BD7 BD8 BE6 BFB C00 C0D C0E C11 C12 C29 C2A
C3A C3C C45 C46 C49 C4A C4E C55 C57 C58 C5B C5D C5E C60 C64 C66 C70 C77 C8D C8E C91 C92 CA9 CAA CB4
CB5 CBA CBC CC5 CC6 CC9 CCA CCE CD5 CD7 CDD CDF CE0 CE4 CE6 CF0 CF1 CF3 D00 D0D D0E D11 D12 D45 D46
D49 D4A D50 D54 D64 D66 D80 D81 D84 D85 D97 D9A DB2 DB3 DBC DBD DBE DC0 DC7 DCA DCB DCF DD5 DD6 DD7
DD8 DE0 DE6 DF0 DF2 DF5 E01 E3B E3F E5C E81 E83 E84 E85 E86 E8B E8C EA4 EA5 EA6 EA7 EBE EC0 EC5 EC6
EC7 EC8 ECE ED0 EDA EDC EE0 F00 F48 F49 F6D F71 F98 F99 FBD FBE FCD FCE FDB 1000 10C6 10C7 10C8 10CD
10CE 10D0 1249 124A 124E 1250 1257 1258 1259 125A 125E 1260 1289 128A 128E 1290 12B1 12B2 12B6 12B8
12BF 12C0 12C1 12C2 12C6 12C8 12D7 12D8 1311 1312 1316 1318 135B 135D 137D 1380 139A 13A0 13F6 13F8
13FE 1400 169D 16A0 16F9 1700 1716 171F 1737 1740 1754 1760 176D 176E 1771 1772 1774 1780 17DE 17E0
17EA 17F0 17FA 1800 181A 1820 1879 1880 18AB 18B0 18F6 1900 191F 1920 192C 1930 193C 1940 1941 1944
196E 1970 1975 1980 19AC 19B0 19CA 19D0 19DB 19DE 1A1C 1A1E 1A5F 1A60 1A7D 1A7F 1A8A 1A90 1A9A 1AA0
1AAE 1AB0 1ACF 1B00 1B4D 1B50 1B7F 1B80 1BF4 1BFC 1C38 1C3B 1C4A 1C4D 1C89 1C90 1CBB 1CBD 1CC8 1CD0
1CFB 1D00 1F16 1F18 1F1E 1F20 1F46 1F48 1F4E 1F50 1F58 1F59 1F5A 1F5B 1F5C 1F5D 1F5E 1F5F 1F7E 1F80
1FB5 1FB6 1FC5 1FC6 1FD4 1FD6 1FDC 1FDD 1FF0 1FF2 1FF5 1FF6 1FFF 2000 2065 2066 2072 2074 208F 2090
209D 20A0 20C1 20D0 20F1 2100 218C 2190 2427 2440 244B 2460 2B74 2B76 2B96 2B97 2CF4 2CF9 2D26 2D27
2D28 2D2D 2D2E 2D30 2D68 2D6F 2D71 2D7F 2D97 2DA0 2DA7 2DA8 2DAF 2DB0 2DB7 2DB8 2DBF 2DC0 2DC7 2DC8
2DCF 2DD0 2DD7 2DD8 2DDF 2DE0 2E5E 2E80 2E9A 2E9B 2EF4 2F00 2FD6 2FF0 2FFC 3000 3040 3041 3097 3099
3100 3105 3130 3131 318F 3190 31E4 31F0 321F 3220 A48D A490 A4C7 A4D0 A62C A640 A6F8 A700 A7CB A7D0
A7D2 A7D3 A7D4 A7D5 A7DA A7F2 A82D A830 A83A A840 A878 A880 A8C6 A8CE A8DA A8E0 A954 A95F A97D A980
A9CE A9CF A9DA A9DE A9FF AA00 AA37 AA40 AA4E AA50 AA5A AA5C AAC3 AADB AAF7 AB01 AB07 AB09 AB0F AB11
AB17 AB20 AB27 AB28 AB2F AB30 AB6C AB70 ABEE ABF0 ABFA AC00 D7A4 D7B0 D7C7 D7CB D7FC D800 FA6E FA70
FADA FB00 FB07 FB13 FB18 FB1D FB37 FB38 FB3D FB3E FB3F FB40 FB42 FB43 FB45 FB46 FBC3 FBD3 FD90 FD92
FDC8 FDCF FE1A FE20 FE53 FE54 FE67 FE68 FE6C FE70 FE75 FE76 FEFD FEFF FF00 FF01 FFBF FFC2 FFC8 FFCA
FFD0 FFD2 FFD8 FFDA FFDD FFE0 FFE7 FFE8 FFEF FFF9 1000C 1000D 10027 10028 1003B 1003C 1003E 1003F
1004E 10050 1005E 10080 100FB 10100 10103 10107 10134 10137 1018F 10190 1019D 101A0 101A1 101D0
101FE 10280 1029D 102A0 102D1 102E0 102FC 10300 10324 1032D 1034B 10350 1037B 10380 1039E 1039F
103C4 103C8 103D6 10400 1049E 104A0 104AA 104B0 104D4 104D8 104FC 10500 10528 10530 10564 1056F
1057B 1057C 1058B 1058C 10593 10594 10596 10597 105A2 105A3 105B2 105B3 105BA 105BB 105BD 10600
10737 10740 10756 10760 10768 10780 10786 10787 107B1 107B2 107BB 10800 10806 10808 10809 1080A
10836 10837 10839 1083C 1083D 1083F 10856 10857 1089F 108A7 108B0 108E0 108F3 108F4 108F6 108FB
1091C 1091F 1093A 1093F 10940 10980 109B8 109BC 109D0 109D2 10A04 10A05 10A07 10A0C 10A14 10A15
10A18 10A19 10A36 10A38 10A3B 10A3F 10A49 10A50 10A59 10A60 10AA0 10AC0 10AE7 10AEB 10AF7 10B00
10B36 10B39 10B56 10B58 10B73 10B78 10B92 10B99 10B9D 10BA9 10BB0 10C00 10C49 10C80 10CB3 10CC0
10CF3 10CFA 10D28 10D30 10D3A 10E60 10E7F 10E80 10EAA 10EAB 10EAE 10EB0 10EB2 10F00 10F28 10F30
10F5A 10F70 10F8A 10FB0 10FCC 10FE0 10FF7 11000 1104E 11052 11076 1107F 110C3 110CD 110CE 110D0
110E9 110F0 110FA 11100 11135 11136 11148 11150 11177 11180 111E0 111E1 111F5 11200 11212 11213
1123F 11280 11287 11288 11289 1128A 1128E 1128F 1129E 1129F 112AA 112B0 112EB 112F0 112FA 11300
11304 11305 1130D 1130F 11311 11313 11329 1132A 11331 11332 11334 11335 1133A 1133B 11345 11347
11349 1134B 1134E 11350 11351 11357 11358 1135D 11364 11366 1136D 11370 11375 11400 1145C 1145D
11462 11480 114C8 114D0 114DA 11580 115B6 115B8 115DE 11600 11645 11650 1165A 11660 1166D 11680
116BA 116C0 116CA 11700 1171B 1171D 1172C 11730 11747 11800 1183C 118A0 118F3 118FF 11907 11909
1190A 1190C 11914 11915 11917 11918 11936 11937 11939 1193B 11947 11950 1195A 119A0 119A8 119AA
119D8 119DA 119E5 11A00 11A48 11A50 11AA3 11AB0 11AF9 11C00 11C09 11C0A 11C37 11C38 11C46 11C50
11C6D 11C70 11C90 11C92 11CA8 11CA9 11CB7 11D00 11D07 11D08 11D0A 11D0B 11D37 11D3A 11D3B 11D3C
11D3E 11D3F 11D48 11D50 11D5A 11D60 11D66 11D67 11D69 11D6A 11D8F 11D90 11D92 11D93 11D99 11DA0
11DAA 11EE0 11EF9 11FB0 11FB1 11FC0 11FF2 11FFF 1239A 12400 1246F 12470 12475 12480 12544 12F90
12FF3 13000 1342F 13430 13439 14400 14647 16800 16A39 16A40 16A5F 16A60 16A6A 16A6E 16ABF 16AC0
16ACA 16AD0 16AEE 16AF0 16AF6 16B00 16B46 16B50 16B5A 16B5B 16B62 16B63 16B78 16B7D 16B90 16E40
16E9B 16F00 16F4B 16F4F 16F88 16F8F 16FA0 16FE0 16FE5 16FF0 16FF2 17000 187F8 18800 18CD6 18D00
18D09 1AFF0 1AFF4 1AFF5 1AFFC 1AFFD 1AFFF 1B000 1B123 1B150 1B153 1B164 1B168 1B170 1B2FC 1BC00
1BC6B 1BC70 1BC7D 1BC80 1BC89 1BC90 1BC9A 1BC9C 1BCA4 1CF00 1CF2E 1CF30 1CF47 1CF50 1CFC4 1D000
1D0F6 1D100 1D127 1D129 1D1EB 1D200 1D246 1D2E0 1D2F4 1D300 1D357 1D360 1D379 1D400 1D455 1D456
1D49D 1D49E 1D4A0 1D4A2 1D4A3 1D4A5 1D4A7 1D4A9 1D4AD 1D4AE 1D4BA 1D4BB 1D4BC 1D4BD 1D4C4 1D4C5
1D506 1D507 1D50B 1D50D 1D515 1D516 1D51D 1D51E 1D53A 1D53B 1D53F 1D540 1D545 1D546 1D547 1D54A
1D551 1D552 1D6A6 1D6A8 1D7CC 1D7CE 1DA8C 1DA9B 1DAA0 1DAA1 1DAB0 1DF00 1DF1F 1E000 1E007 1E008
1E019 1E01B 1E022 1E023 1E025 1E026 1E02B 1E100 1E12D 1E130 1E13E 1E140 1E14A 1E14E 1E150 1E290
1E2AF 1E2C0 1E2FA 1E2FF 1E300 1E7E0 1E7E7 1E7E8 1E7EC 1E7ED 1E7EF 1E7F0 1E7FF 1E800 1E8C5 1E8C7
1E8D7 1E900 1E94C 1E950 1E95A 1E95E 1E960 1EC71 1ECB5 1ED01 1ED3E 1EE00 1EE04 1EE05 1EE20 1EE21
1EE23 1EE24 1EE25 1EE27 1EE28 1EE29 1EE33 1EE34 1EE38 1EE39 1EE3A 1EE3B 1EE3C 1EE42 1EE43 1EE47
1EE48 1EE49 1EE4A 1EE4B 1EE4C 1EE4D 1EE50 1EE51 1EE53 1EE54 1EE55 1EE57 1EE58 1EE59 1EE5A 1EE5B
1EE5C 1EE5D 1EE5E 1EE5F 1EE60 1EE61 1EE63 1EE64 1EE65 1EE67 1EE6B 1EE6C 1EE73 1EE74 1EE78 1EE79
1EE7D 1EE7E 1EE7F 1EE80 1EE8A 1EE8B 1EE9C 1EEA1 1EEA4 1EEA5 1EEAA 1EEAB 1EEBC 1EEF0 1EEF2 1F000
1F02C 1F030 1F094 1F0A0 1F0AF 1F0B1 1F0C0 1F0C1 1F0D0 1F0D1 1F0F6 1F100 1F1AE 1F1E6 1F203 1F210
1F23C 1F240 1F249 1F250 1F252 1F260 1F266 1F300 1F6D8 1F6DD 1F6ED 1F6F0 1F6FD 1F700 1F774 1F780
1F7D9 1F7E0 1F7EC 1F7F0 1F7F1 1F800 1F80C 1F810 1F848 1F850 1F85A 1F860 1F888 1F890 1F8AE 1F8B0
1F8B2 1F900 1FA54 1FA60 1FA6E 1FA70 1FA75 1FA78 1FA7D 1FA80 1FA87 1FA90 1FAAD 1FAB0 1FABB 1FAC0
1FAC6 1FAD0 1FADA 1FAE0 1FAE8 1FAF0 1FAF7 1FB00 1FB93 1FB94 1FBCB 1FBF0 1FBFA 1FFFE 2A6E0 2A700
2B739 2B740 2B81E 2B820 2CEA2 2CEB0 2EBE1 2F800 2FA1E 2FFFE 3134B 3FFFE 40000 4FFFE 50000 5FFFE
60000 6FFFE 70000 7FFFE 80000 8FFFE 90000 9FFFE A0000 AFFFE B0000 BFFFE C0000 CFFFE D0000 DFFFE
E0000 E0001 E0002 E0020 E0080 E0100 E01F0 EFFFE
"""
_EDGES = [int(edge, 16) for edge in _HEXADECIMAL_EDGES.split()]
_RANGES = [
    f"{chr(start)}-{chr(stop - 1)}" for start, stop in zip(_EDGES[::2], _EDGES[1::2], strict=True)
]


def split_at_recent(text: str) -> list[str]:
    """Cut a text into pieces that hold older and recent characters in turn, the older first."""
    if text.isascii():
        return [text]
    # A pattern tries its ranges one by one, so it gets only those that occur in the text.
    places = {bisect_right(_EDGES, ord(character)) for character in set(text)}
    ranges = "".join(_RANGES[place // 2] for place in sorted(places) if place % 2)
    return re.split(f"([{ranges}]+)", text) if ranges else [text]


def holds_recent(texts: pa.Array) -> bool:
    """Whether any of the texts has a recent character."""
    return bool(pc.match_substring_regex(texts, f"[{''.join(_RANGES)}]").true_count)
