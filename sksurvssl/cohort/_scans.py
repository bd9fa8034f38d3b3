"""The scans in a folder, and what their paths say about them."""

import re
from glob import glob
from pathlib import Path

import pandas as pd

from sksurvssl._validation import SUBJECT
from sksurvssl.cohort._cells import tidy
from sksurvssl.cohort._columns import as_text, find_column, present
from sksurvssl.cohort._tables import read_delimited
from sksurvssl.cohort._times import read_dates
from sksurvssl.io import SUFFIXES

PATH, VISIT, DATE = "{path}", "{visit}", "{date}"  # Braces keep them apart from a table's columns.
_GRAY = "*_segm-graymatter_space-Ixi549Space_modulated-on_probability.nii*"
KINDS = {
    "T1w": "anat/*_T1w.nii*",
    "T2w": "anat/*_T2w.nii*",
    "FLAIR": "anat/*_FLAIR.nii*",
    "pet": "pet/*_pet.nii*",
    "t1_linear": "t1_linear/*_desc-Crop_*T1w.nii*",
    "pet_linear": "pet_linear/*_desc-Crop_*pet.nii*",
    "t1_spm": "t1/spm/segmentation/normalized_space/*_space-Ixi549Space_T1w.nii*",
    "gm_spm": f"t1/spm/segmentation/normalized_space/{_GRAY}",
    "gm_dartel": f"t1/spm/dartel/group-*/{_GRAY}",
}
_FIELD = re.compile(r"\{[^{}]+\}")
_ISO_DATE = r"\d{4}[-_.]?\d\d[-_.]?\d\d"
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*?", "?": "[^/]"}


def in_sessions(root: Path, pattern: str) -> pd.DataFrame:
    """List the scans that match `pattern` in the session folders of BIDS or CAPS."""
    files = _files(root, f"sub-*/ses-*/{pattern}")
    rows = [(*file.split("/")[:2], str(root / file)) for file in files]
    return pd.DataFrame(rows, columns=[SUBJECT, VISIT, PATH])


def by_pattern(root: Path, pattern: str, visits: pd.DataFrame) -> pd.DataFrame:
    """List the scans that match `pattern`, with the value of each of its fields."""
    fields = list(dict.fromkeys(_FIELD.findall(pattern)))
    names = [f if f in (VISIT, DATE) else find_column(visits, f[1:-1]) for f in fields]
    regex = _to_regex(pattern, dict(zip(fields, names, strict=True)), visits)
    files = _files(root, re.sub(rf"\*?(?:{_FIELD.pattern}\*?)+", "*", pattern))
    rows = [(*m.groups(), str(root / file)) for file in files if (m := regex.fullmatch(file))]
    return pd.DataFrame(rows, columns=[*names, PATH])


def scan_dates(scans: pd.DataFrame, root: Path) -> pd.Series:
    """Date scans by their path, else by the BIDS tables beside them."""
    if DATE in scans:
        return read_dates(scans[DATE])
    if VISIT not in scans:
        raise ValueError("To match by date, the pattern needs a {date} field.")
    dates = scans[VISIT].str.extract(f"({_ISO_DATE})")[0]
    if SUBJECT in scans:
        undated = scans.loc[dates.isna(), [SUBJECT, VISIT, PATH]]
        dates[dates.isna()] = [_listed_date(root, *scan) for scan in undated.to_numpy()]
    return read_dates(dates.rename("acq_time"))


def _listed_date(root: Path, subject: str, session: str, path: str) -> str | None:
    in_session = Path(path).relative_to(root).parts[2:]
    for file, key, value in (
        (f"{session}/{subject}_{session}_scans.tsv", "filename", "/".join(in_session)),
        (f"{subject}_sessions.tsv", "session_id", session),
    ):
        if (root / subject / file).exists():
            table = tidy(read_delimited(root / subject / file, [[key]]))
            row = table[table[find_column(table, key)] == value]
            for name in present(table, ["acq_time", "examination_date"]):
                if row[name].notna().any():
                    return row[name].dropna().iloc[0]
    return None


def _files(root: Path, pattern: str) -> list[str]:
    # Unlike Path.glob, this skips hidden files, such as the ._ copies that macOS leaves.
    files = {Path(file).as_posix() for file in glob(pattern, root_dir=root, recursive=True)}  # noqa: PTH207
    headers = {file.removesuffix(".img") + ".hdr" for file in files if file.endswith(".img")}
    return sorted(file for file in files - headers if file.lower().endswith(SUFFIXES))


def _to_regex(pattern: str, names: dict[str, str], visits: pd.DataFrame) -> re.Pattern[str]:
    parts = [part for part in re.split(rf"({_FIELD.pattern}|\*\*/|\*|\?)", pattern) if part]
    pieces = []
    for place, part in enumerate(parts):
        if part not in names:
            pieces.append(_WILDCARDS.get(part, re.escape(part)))
            continue
        group = f"field{list(names).index(part)}"
        first = parts.index(part) == place
        piece = f"(?P<{group}>{_values(names[part], visits)})" if first else f"(?P={group})"
        # Next to a wildcard a field is a whole word, or subject 1 would claim the files of 12.
        before = r"(?<![^\W_])" if parts[place - 1 : place] == ["*"] else ""
        after = r"(?![^\W_])" if parts[place + 1 : place + 2] == ["*"] else ""
        pieces.append(before + piece + after)
    return re.compile("".join(pieces))


def _values(name: str, visits: pd.DataFrame) -> str:
    if name in (VISIT, DATE):
        return _ISO_DATE if name == DATE else r"(?:ses-)?[^\W_]+"
    values = sorted(as_text(visits[name]).dropna().unique(), key=len, reverse=True)
    return "|".join(map(re.escape, values))
