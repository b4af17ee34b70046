"""Checks that a table of decisions holds classes, and that all its columns name them alike.

Without references nothing lists the classes, so the columns' own values are the only evidence.
"""

import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demsweep.errors import InputError
from demsweep.scoring.sets import Floats, Ints, Mask
from demsweep.scoring.warning import warn
from demsweep.tables import Table
from demsweep.tables.labels import label_key

MAX_CLASSES = 10_000
# With fewer rows or values, a column of classes could pass for one of ids, scores or quantities.
_FEWEST_VALUES = 8
# The labels are taken to show every class if no more than this share of them are the only one of their class. That
# share estimates the chance that the next label is a new class (Good, 1953).
_MOST_UNSEEN = 0.05
_COMMON_SHARE, _STRAY_SHARE = 0.1, 0.02
# Signs such as those of "A+", "C#" and "-1" are part of a name, and are not among these.
_PUNCTUATION = ".,;:!?*_`'\"()[]{}<>“”‘’«»。、「」"
_WORDS_FOR_GAPS = ("na", "n/a", "null")
_IGNORE = "If it is no decider, leave it out with `ignore`."


@dataclass(frozen=True, eq=False)
class _Answers:
    """A table's decisions and labels, as positions among `classes`, with -1 for an empty cell."""

    table: Table
    deciders: list[str]
    votes: list[Ints]
    """(rows,) for each decider."""
    truth: Ints
    classes: tuple[str, ...]

    @cached_property
    def decision_counts(self) -> Ints:
        """(deciders, classes)"""
        return np.array([np.bincount(row[row >= 0], minlength=len(self.classes)) for row in self.votes])

    @cached_property
    def label_counts(self) -> Ints:
        """(classes,)"""
        return np.bincount(self.truth[self.truth >= 0], minlength=len(self.classes))

    @cached_property
    def column_counts(self) -> Ints:
        """(classes,): how many columns, of decisions or of labels, hold each class."""
        return np.asarray((self.decision_counts > 0).sum(axis=0) + (self.label_counts > 0))

    @cached_property
    def numbers(self) -> Floats:
        """(classes,): the number that each class is, or NaN for a word."""
        return np.array([np.nan if is_word else float(number) for is_word, number, _ in map(label_key, self.classes)])

    def column(self, decider: int) -> str:
        return f"{self.table.name}, column {self.deciders[decider]!r}"

    def first_cell(self, decider: int, answer: int) -> str:
        """Where a decider first gives this answer, and the answer, to begin a message."""
        row = int(np.argmax(self.votes[decider] == answer))
        return f"{self.table.at(row, self.deciders[decider])}: the decision {self.classes[answer][:60]!r}"


def check_classes(table: Table, deciders: list[str], votes: list[Ints], truth: Ints, classes: tuple[str, ...]) -> None:
    """Refuse columns that hold no classes, or that name the classes otherwise than the rest do."""
    answers = _Answers(table, deciders, votes, truth, classes)
    _refuse_scores(answers)
    _refuse_quantities(answers)
    _refuse_ids(answers)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{table.name} holds {len(classes):,} different decisions and labels, and there must be from 2 to "
            f"{MAX_CLASSES:,}. Give a column of predicted classes for each decider."
        )
    _refuse_labels_never_decided(answers)
    if table.reading.merge_spellings is not False:
        _refuse_punctuated(answers)
    _refuse_other_codes(answers)
    _refuse_strays(answers)
    _warn_of_lone_classes(answers)


def refuse_class_named_as_gap(table: Table, columns: list[str], coded: list[Ints], levels: tuple[str, ...]) -> None:
    """Refuse a word such as `NA` that would be read as a gap, where the columns agree on it as they do on a class.

    `coded` holds each column as positions among `levels`, with any column of true labels last.
    """
    for code, word in enumerate(levels):
        holders = [index for index, codes in enumerate(coded) if word.lower() in _WORDS_FOR_GAPS and code in codes]
        if len(holders) < 2:
            continue
        guide = coded[holders[-1]]
        shares = np.mean([coded[index] == code for index in holders[:-1]], axis=0)
        beside_word, elsewhere = shares[guide == code], shares[(guide != code) & (guide >= 0)]
        if beside_word.mean() >= 1 / 3 and elsewhere.size and beside_word.mean() > 2 * elsewhere.mean():
            raise InputError(
                f"{table.at(int(np.argmax(guide == code)), columns[holders[-1]])}: {word!r} stands for a gap, but the "
                "columns agree on it as if it were a class. If it is one, give it another name in all of them. If not, "
                "leave those cells empty."
            )


def _refuse_scores(answers: _Answers) -> None:
    is_fraction = answers.numbers % 1 > 0
    for decider, counts in enumerate(answers.decision_counts):
        if (is_fraction & (counts > 0)).sum() >= _FEWEST_VALUES:
            raise InputError(
                f"{answers.column(decider)} looks like scores or probabilities. Give probabilities as a data frame for "
                "each decider with a column for every class, or as columns named DECIDER:CLASS that sum to 1. If they "
                f"estimate a quantity, judge them with `from_table`. {_IGNORE}"
            )


def _refuse_quantities(answers: _Answers) -> None:
    """Refuse the rounded outputs of regressions, of which a near miss would count as much as a wild one."""
    if len(answers.classes) < _FEWEST_VALUES or np.isnan(answers.numbers).any():
        return
    # Classes that are numbers are sorted by value, so their positions are ranks.
    if answers.label_counts.sum() >= 2 * _FEWEST_VALUES:
        pairs = [(row, answers.truth) for row in answers.votes]
    else:
        pairs = list(zip(answers.votes, answers.votes[1:], strict=False))
    if pairs and np.mean([_misses_are_near(*pair) for pair in pairs]) >= 0.5:
        raise InputError(
            f"{answers.table.name} holds {len(answers.classes):,} different numbers, and the decisions miss by little, "
            "as the rounded outputs of regressions do. `score` takes every miss for equally wrong. Judge estimates "
            "with `from_table`, or if these are classes, give them names that are not numbers."
        )


def _misses_are_near(first: Ints, second: Ints) -> bool:
    """Whether two columns of ranks differ as two measurements of a quantity do.

    A classifier's mistakes may also fall near the truth, where like classes have near numbers. But it hits the very
    class far more often than the two beside it, and some of its mistakes are far off.
    """
    present = (first >= 0) & (second >= 0)
    first, second = first[present], second[present]
    gaps = abs(first - second)
    misses, next_to = int((gaps > 0).sum()), int((gaps == 1).sum())
    if misses < _FEWEST_VALUES or not (np.ptp(first[gaps > 0]) and np.ptp(second[gaps > 0])):
        return False
    correlation = np.corrcoef(first[gaps > 0], second[gaps > 0])[0, 1]
    is_correlated = correlation > max(0.3, 3 / np.sqrt(misses))
    hits = len(gaps) - misses
    return bool(is_correlated and (hits <= max(2 * next_to, 0.1 * len(gaps)) or next_to >= 0.9 * misses))


def _refuse_ids(answers: _Answers) -> None:
    rows = len(answers.truth)
    for decider, counts in enumerate(answers.decision_counts):
        if np.count_nonzero(counts) == rows >= _FEWEST_VALUES and counts[answers.column_counts == 1].sum() > rows / 2:
            raise InputError(
                f"{answers.column(decider)} has another value in every row, as an id has. {_IGNORE} If it estimates a "
                "quantity, judge it with `from_table`."
            )


def _refuse_labels_never_decided(answers: _Answers) -> None:
    labels = np.flatnonzero(answers.label_counts)
    if answers.label_counts.sum() >= _FEWEST_VALUES and not answers.decision_counts[:, labels].any():
        raise InputError(
            f"No decider in {answers.table.name} ever answers {answers.classes[labels[0]][:60]!r}, which is a true "
            "label, nor any other true label. Name the classes alike in both."
        )


def _refuse_punctuated(answers: _Answers) -> None:
    """Refuse a decision such as `cat.` beside the class `cat`, unless both are true labels and are decided too."""
    by_bare_name: dict[object, int] = {}
    # True labels come first, and then the commoner spelling.
    for answer in np.lexsort((-answers.decision_counts.sum(axis=0), answers.label_counts == 0)).tolist():
        visible = "".join(letter for letter in answers.classes[answer] if unicodedata.category(letter) != "Cf")
        bare = unicodedata.normalize("NFKC", visible).lstrip(_PUNCTUATION.replace(".", "")).rstrip(_PUNCTUATION)
        usual = by_bare_name.setdefault(label_key(bare), answer)
        deciders = np.flatnonzero(answers.decision_counts[:, answer])
        if bare and usual != answer and not (answers.label_counts[answer] and len(deciders)):
            label = f"{answers.table.name}: the true label {answers.classes[answer][:60]!r}"
            raise InputError(
                f"{answers.first_cell(deciders[0], answer) if len(deciders) else label} differs from the class "
                f"{answers.classes[usual][:60]!r} only in punctuation or unseen marks. Write them alike, or if they "
                "are two classes, set `merge_spellings` to false."
            )


def _refuse_other_codes(answers: _Answers) -> None:
    """Refuse a decider that has an answer of its own in place of a known class, as -1 and 1 have for 0 and 1."""
    counts, rows = answers.decision_counts, len(answers.truth)
    is_used, is_common = counts > 0, counts >= max(_COMMON_SHARE * rows, 2)
    for decider in range(len(counts)):
        if _labels_show_all_classes(answers):
            expected, unexpected = answers.label_counts >= 2, is_used[decider] & (answers.label_counts == 0)
        elif len(counts) > 2 and rows >= _FEWEST_VALUES:
            expected = np.delete(is_common, decider, axis=0).mean(axis=0) > 0.5
            unexpected = is_common[decider] & (answers.label_counts == 0) & (is_used.mean(axis=0) < 0.5)
        else:
            return
        for lacking in np.flatnonzero(expected & ~is_used[decider]) if unexpected.any() else ():
            # A decider that gives both answers shows them to be two classes.
            in_its_place: Mask = unexpected & ~is_used[is_used[:, lacking]].any(axis=0)
            if in_its_place.any():
                answer = int(np.argmax(counts[decider] * in_its_place))
                raise InputError(
                    f"{answers.first_cell(decider, answer)} is no true label, and this decider never answers the class "
                    f"{answers.classes[lacking][:60]!r}. All columns must name the classes alike: recode it. {_IGNORE} "
                    "A table with a row for each run and decider needs `long`."
                )


def _refuse_strays(answers: _Answers) -> None:
    """Where every run is labelled, refuse a frequent answer that no other column has, and that may mean a class.

    One that is spread over many classes, as a code for "no answer" is, means none of them, and is simply wrong.
    """
    if (answers.truth < 0).any() or not _labels_show_all_classes(answers):
        return
    is_frequent = answers.decision_counts >= max(_STRAY_SHARE * len(answers.truth), 3)
    for decider, answer in np.argwhere(is_frequent & (answers.column_counts == 1)):
        labels = answers.truth[answers.votes[decider] == answer]
        if np.bincount(labels).max() >= len(labels) / 3:
            raise InputError(
                f"{answers.first_cell(decider, answer)} comes {len(labels):,} times, and is no true label. If it is "
                "another name for a class, correct it. If it is simply wrong, leave those cells empty, and each counts "
                "as an error."
            )


def _labels_show_all_classes(answers: _Answers) -> bool:
    counts = answers.label_counts
    return bool(np.count_nonzero(counts) >= 2 and (counts == 1).sum() <= _MOST_UNSEEN * counts.sum())


def _warn_of_lone_classes(answers: _Answers) -> None:
    """Announce the classes that one column alone has, where the table gives too little evidence to refuse them."""
    is_lone, rows = answers.column_counts == 1, len(answers.truth)
    columns = len(answers.deciders) + bool(answers.label_counts.any())
    for decider, counts in enumerate(answers.decision_counts):
        answer = int(np.argmax(counts * is_lone))
        if counts[is_lone].sum() > rows / 2 and columns > 2:
            warn(
                f"{answers.column(decider)} mostly holds values that no other column has, such as "
                f"{answers.classes[answer][:60]!r}. All must name the classes alike. {_IGNORE} A table with a row for "
                "each run and decider needs `long`."
            )
        elif counts[is_lone].any() and (answers.truth >= 0).all() and _labels_show_all_classes(answers):
            warn(f"{answers.first_cell(decider, answer)} is no true label, and so counts as an error.")
    for label in np.flatnonzero(is_lone & (answers.label_counts > 0))[:1]:
        warn(
            f"No decider in {answers.table.name} ever answers {answers.classes[label][:60]!r}, which is a true label. "
            "All are wrong on such runs; check the spelling."
        )
