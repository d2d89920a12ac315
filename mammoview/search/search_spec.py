"""Hashable, canonical search specifications, used as cache keys for fits and indexes."""

from dataclasses import dataclass

from mammoview.descriptors.extractors import FeatureColumns, FeatureExtractor
from mammoview.library.feature_tables import ImageTable, PaperTable
from mammoview.values.search import SelectionLabel

NO_SELECTION = "none"


@dataclass(frozen=True)
class ComparisonSpec:
    """Which rows are compared (whole images or ROIs), and by which features."""

    extractor: FeatureExtractor
    whole: bool
    uses_paper_region: bool = False
    """Whether each image is represented by the one region that the first paper's pipeline grows."""

    @property
    def columns(self) -> FeatureColumns:
        return self.extractor.get_columns(whole=self.whole)

    @property
    def image_table(self) -> ImageTable | PaperTable:
        return PaperTable(self.extractor) if self.uses_paper_region else ImageTable(self.extractor)


@dataclass(frozen=True)
class SearchSpec:
    """A comparison and the feature selection method that is applied to it."""

    comparison: ComparisonSpec
    method: str = NO_SELECTION
    label: SelectionLabel = "abnormal"
    """The target variable of feature selection."""
    parameters: tuple[tuple[str, float], ...] = ()

    @property
    def needs_fitting(self) -> bool:
        comparison = self.comparison
        return self.method != NO_SELECTION or not comparison.extractor.get_fixed_calibration(
            whole=comparison.whole
        )
