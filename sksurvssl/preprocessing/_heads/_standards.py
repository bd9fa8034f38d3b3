"""What an aligned head must meet."""

from dataclasses import dataclass
from typing import NamedTuple

from sksurvssl.preprocessing._findings import Finding


class Measures(NamedTuple):
    """What is judged of a T1 scan; `Head` describes them."""

    fit: float
    coverage: float
    brain_ml: float
    sharpness: float
    grey_to_white: float


@dataclass(frozen=True)
class Standards:
    """Limits for quality control. Each pair is that for a failure, and then that for a doubt."""

    fit: tuple[float, float] = (0.77, 0.81)
    """Good T1 scans reach 0.90 to 0.95, and heads with a flipped axis up to 0.75."""
    companion_fit: tuple[float, float] = (0.66, 0.72)
    coverage: tuple[float, float] = (0.85, 0.96)
    smallest_ml: tuple[float, float] = (600, 850)
    largest_ml: tuple[float, float] = (2800, 2200)
    sharpness: tuple[float, float] = (0.69, 0.72)
    """Simulated amyloid PET reaches 0.65, and T1 scans with slices of 6 mm start at 0.75."""
    grey_to_white: float = 0.48
    """Grey matter is darker than this only in a map of white matter."""

    def judge_t1(self, measures: Measures) -> Finding:
        """Flag a scan that was aligned as a T1."""
        fit, coverage, size, sharpness, grey_to_white = measures
        finding = Finding(fit, coverage, size)
        misfit = (
            f"does not align with the MNI template (fit {fit:.2f}); it must be a T1 scan of a "
            "whole brain, with the right orientation and voxel size"
        )
        odd_size = f"holds a brain of {size:.0f} mL; check its voxel size"
        for severity, flag in enumerate((finding.failed, finding.doubtful)):
            if fit < self.fit[severity]:
                return flag(misfit)
            if finding.coverage < self.coverage[severity]:
                return flag(_lacks(finding))
            if not self.smallest_ml[severity] < size < self.largest_ml[severity]:
                return flag(odd_size)
            if sharpness < self.sharpness[severity]:
                return flag("is as blurred as PET, where a T1 scan is expected")
            if grey_to_white < self.grey_to_white:
                return flag("shows white matter alone, and so is no T1 scan")
        return finding

    def judge_companion(self, finding: Finding) -> Finding:
        """Flag a scan that was aligned to its row's T1."""
        for severity, flag in enumerate((finding.failed, finding.doubtful)):
            if finding.fit < self.companion_fit[severity]:
                return flag(f"does not align with the T1 scan of its row (fit {finding.fit:.2f})")
            if finding.coverage < self.coverage[severity]:
                return flag(_lacks(finding))
        return finding


def _lacks(finding: Finding) -> str:
    return f"lacks {1 - finding.coverage:.0%} of the brain"
