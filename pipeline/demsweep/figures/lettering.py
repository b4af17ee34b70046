"""Users' names as matplotlib must get them: short, free of mathematics, and in letters that a font has."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib import font_manager

from demsweep.errors import DemsweepWarning

_FONT = "DejaVu Sans"  # matplotlib ships it


@dataclass(frozen=True)
class Lettering:
    families: list[str]
    missing: frozenset[str]

    def __call__(self, text: str) -> str:
        return "".join(ascii(it)[1:-1] if it in self.missing else it for it in text).replace("$", r"\$")


def lettering_for(text: str, *, viewer_has_fonts: bool) -> Lettering:
    """An SVG keeps its text as text, so that its viewer finds the letters that this machine lacks."""
    families = [_FONT]
    missing = _lacking(font_manager.findfont(_FONT), {letter for letter in text if not letter.isascii()})
    for font in sorted(font_manager.fontManager.ttflist, key=lambda it: ("Sans" not in it.name, it.name)):
        # The "Last Resort" font has a box for every letter.
        is_upright = (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
        if missing and is_upright and (rest := _lacking(font.fname, missing)) != missing:
            families.append(font.name)
            missing = rest
    if missing and not viewer_has_fonts:
        warnings.warn(
            f"No installed font has the letters {' '.join(sorted(missing)[:8])}, so they are drawn as their codes. "
            "Write an SVG, or install a font that has them and clear matplotlib's font cache.",
            DemsweepWarning,
            stacklevel=3,
        )
    return Lettering([*families, "sans-serif"], frozenset(() if viewer_has_fonts else missing))


def _lacking(path: str, letters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # matplotlib's list of fonts can outlive a font
        return letters
    return {letter for letter in letters if not font.get_char_index(ord(letter))}


def shortened(names: Sequence[str], most: int) -> list[str]:
    """Long names lose their middles. Those that then read the same are numbered."""
    tail = most // 3
    short = [name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}" for name in names]
    counts = Counter(short)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(short, 1)]
